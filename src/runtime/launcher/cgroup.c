#include "runtime/launcher/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/launcher/kernel_file.h"
#include "runtime/oom_counter.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define DAEMON_LEAF "firsthand-daemon"
#define CPU_PERIOD_US 100000

static const char *const v1_names[CONTROL_COUNT] = {"memory", "cpu", "cpuacct", "pids"};

DEFINE_DROP(FILE *, endmntent)

static bool list_has(const char *list, const char *word)
{
    char padded_list[256], padded_word[64];
    TEXT_FORMAT(padded_list, ",%s,", list);
    TEXT_FORMAT(padded_word, ",%s,", word);
    return strstr(padded_list, padded_word);
}

/* `controllers` is as in /proc/self/cgroup: empty for the v2 hierarchy. */
static bool find_mount(const char *controllers, char out[static CGROUP_PATH_SIZE])
{
    char first[64];
    TEXT_FORMAT(first, "%.*s", (int)strcspn(controllers, ","), controllers);
    AUTO(endmntent_drop) FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *m; mounts && (m = getmntent(mounts));) {
        if (text_after(m->mnt_dir, CGROUP_ROOT) &&
            text_equal(m->mnt_type, *first ? "cgroup" : "cgroup2") &&
            (!*first || list_has(m->mnt_opts, first)))
            return text_copy(out, CGROUP_PATH_SIZE, m->mnt_dir);
    }
    return false;
}

static void add_home(struct cgroup_homes *homes, const char *controllers, const char *own)
{
    char mount[CGROUP_PATH_SIZE];
    if (homes->count == CGROUP_MAX_HIERARCHIES || !find_mount(controllers, mount) ||
        !TEXT_FORMAT(homes->paths[homes->count], "%s%s", mount, text_equal(own, "/") ? "" : own))
        return;
    for (size_t i = 0; i < CONTROL_COUNT; i++) {
        if (homes->unified || list_has(controllers, v1_names[i]))
            homes->of[i] = homes->count;
    }
    homes->count++;
}

static int enable_controllers(const char *home, struct err *e)
{
    return kernel_file_write(home, "cgroup.subtree_control", "+memory +cpu +pids", e);
}

static int move_us_to(const char *directory, const pid_t *others, struct err *e)
{
    for (; *others; others++) {
        char pid[16];
        TEXT_FORMAT(pid, "%d", *others);
        if (kernel_file_write(directory, "cgroup.procs", pid, e) < 0)
            return err_code(e);
    }
    return kernel_file_write(directory, "cgroup.procs", "0", e);
}

/* A v2 cgroup cannot both hold processes and hand controllers to its children. */
static int clear_unified_home(char home[static CGROUP_PATH_SIZE], const pid_t *others,
                              struct err *e)
{
    char leaf[CGROUP_PATH_SIZE + sizeof DAEMON_LEAF];
    /* After a reload or a respawn, we start in the leaf that an earlier launcher made. */
    if (text_ends_with(home, "/" DAEMON_LEAF))
        *strrchr(home, '/') = '\0';
    TEXT_FORMAT(leaf, "%s/" DAEMON_LEAF, home);
    if (enable_controllers(home, e) == 0)
        return 0;
    if ((mkdir(leaf, 0755) == 0 || errno == EEXIST) && move_us_to(leaf, others, e) == 0 &&
        enable_controllers(home, e) == 0)
        return 0;
    struct err ignored;
    move_us_to(home, others, &ignored);
    rmdir(leaf);
    /* Other processes share our cgroup, as in a login session, and they are not ours to move. */
    while (!text_equal(home, CGROUP_ROOT)) {
        *strrchr(home, '/') = '\0';
        if (enable_controllers(home, e) == 0) {
            log_warning("the daemon has no cgroup to itself, so sandboxes' cgroups are made in %s; "
                        "run it as a service with Delegate=yes to keep them beneath its own",
                        home);
            return 0;
        }
    }
    return err_wrap(e, "enabling the memory, cpu and pids controllers");
}

int cgroup_find_homes(const pid_t *others, struct cgroup_homes *out, struct err *e)
{
    struct statfs root;
    AUTO_BUF struct buf own = {0};
    if (statfs(CGROUP_ROOT, &root) < 0)
        return err_sys(e, "looking at " CGROUP_ROOT);
    if (file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &own, e) < 0)
        return err_code(e);
    out->unified = root.f_type == CGROUP2_SUPER_MAGIC;
    memset(out->of, 0xff, sizeof out->of);
    for (char *rest = own.bytes, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && !(out->unified && *controllers))
            add_home(out, controllers, line);
    }
    for (size_t i = 0; i < CONTROL_COUNT; i++) {
        if (out->of[i] >= out->count)
            return err_set(e, -ENOENT, "the cgroup controller %s is not mounted", v1_names[i]);
    }
    return out->unified ? clear_unified_home(out->paths[0], others, e) : 0;
}

struct path {
    char text[CGROUP_PATH_SIZE + CGROUP_NAME_SIZE];
};

static struct path path_in(const struct cgroup *cgroup, size_t hierarchy)
{
    struct path path;
    TEXT_FORMAT(path.text, "%s/%s", cgroup->homes->paths[hierarchy], cgroup->name);
    return path;
}

static struct path path_for(const struct cgroup *cgroup, enum controller controller)
{
    return path_in(cgroup, cgroup->homes->of[controller]);
}

int cgroup_make(const struct cgroup *cgroup, struct err *e)
{
    for (enum controller c = 0; cgroup->homes && c < CONTROL_COUNT; c++) {
        struct path path = path_for(cgroup, c);
        if (mkdir(path.text, 0755) < 0 && errno != EEXIST)
            return err_sys(e, "making the cgroup %s", path.text);
    }
    return 0;
}

static int set(const struct cgroup *cgroup, enum controller controller, const char *name,
               uint64_t value, struct err *e)
{
    char text[24];
    struct path path = path_for(cgroup, controller);
    if (value == CGROUP_NO_LIMIT)
        TEXT_COPY(text, cgroup->homes->unified ? "max" : "-1");
    else
        TEXT_FORMAT(text, "%" PRIu64, value);
    return kernel_file_write(path.text, name, text, e);
}

int cgroup_limit_cpus(const struct cgroup *cgroup, uint64_t cpus, struct err *e)
{
    if (!cgroup->homes)
        return 0;
    return set(cgroup, CONTROL_CPU, cgroup->homes->unified ? "cpu.max" : "cpu.cfs_quota_us",
               cpus == CGROUP_NO_LIMIT ? cpus : cpus * CPU_PERIOD_US, e);
}

int cgroup_limit_cache(const struct cgroup *cgroup, uint64_t bytes, struct err *e)
{
    if (!cgroup->homes)
        return 0;
    if (cgroup->homes->unified)
        return set(cgroup, CONTROL_MEMORY, "memory.high", bytes, e);
    /* Version 1 has only a hard limit, whose OOM killer this turns off. */
    if (set(cgroup, CONTROL_MEMORY, "memory.oom_control", 1, e) < 0)
        return err_code(e);
    return set(cgroup, CONTROL_MEMORY, "memory.limit_in_bytes", bytes, e);
}

int cgroup_limit(const struct cgroup *cgroup, const struct cgroup_limits *limits, struct err *e)
{
    if (!cgroup->homes)
        return 0;
    bool v2 = cgroup->homes->unified;
    uint64_t memory = limits->memory_bytes;
    if (set(cgroup, CONTROL_PIDS, "pids.max", limits->processes, e) < 0 ||
        cgroup_limit_cpus(cgroup, limits->cpus, e) < 0 ||
        set(cgroup, CONTROL_MEMORY, v2 ? "memory.max" : "memory.limit_in_bytes", memory, e) < 0)
        return err_code(e);
    /* A kernel that does not account for swap has no such file. */
    int result = v2 ? set(cgroup, CONTROL_MEMORY, "memory.swap.max", 0, e)
                    : set(cgroup, CONTROL_MEMORY, "memory.memsw.limit_in_bytes", memory, e);
    return result == -ENOENT ? 0 : result;
}

int cgroup_add_process(const struct cgroup *cgroup, pid_t pid, struct err *e)
{
    for (enum controller c = 0; c < (cgroup->homes->unified ? 1 : CONTROL_COUNT); c++) {
        if (set(cgroup, c, "cgroup.procs", (uint64_t)pid, e) < 0)
            return err_code(e);
    }
    return 0;
}

int cgroup_enter(const struct cgroup *cgroup, struct err *e)
{
    if (cgroup->homes && cgroup->homes->unified)
        return set(cgroup, CONTROL_MEMORY, "cgroup.procs", 0, e);
    /* Moving only the calling thread spares the kernel a lock that takes milliseconds. */
    for (enum controller c = 0; cgroup->homes && c < CONTROL_COUNT; c++) {
        if (set(cgroup, c, "tasks", 0, e) < 0)
            return err_code(e);
    }
    return 0;
}

int cgroup_open_members(const struct cgroup *cgroup, enum controller controller, struct err *e)
{
    struct path path = path_for(cgroup, controller);
    AUTO_FD int dir = open(path.text, O_PATH | O_CLOEXEC);
    int fd = dir < 0 ? -1 : openat(dir, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "opening the cgroup %s", path.text) : fd;
}

const char *cgroup_oci_path(const struct cgroup *cgroup, char out[static CGROUP_PATH_SIZE])
{
    /* Under v1 only a relative path means "beneath my own" in every hierarchy. */
    struct path path = path_in(cgroup, 0);
    text_copy(out, CGROUP_PATH_SIZE,
              cgroup->homes->unified ? path.text + strlen(CGROUP_ROOT) : cgroup->name);
    return out;
}

int64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
    if (!cgroup->homes)
        return 0;
    struct path path = path_for(cgroup, CONTROL_CPU_TIME);
    if (cgroup->homes->unified)
        return (int64_t)(kernel_file_number(path.text, "cpu.stat", "usage_usec", 0) / 1000);
    return (int64_t)(kernel_file_number(path.text, "cpuacct.usage", "", 0) / 1000000);
}

void cgroup_measure_memory(const struct cgroup *cgroup, int64_t *in_all, int64_t *cache)
{
    if (!cgroup->homes)
        return;
    struct path path = path_for(cgroup, CONTROL_MEMORY);
    bool unified = cgroup->homes->unified;
    *in_all = (int64_t)kernel_file_number(
        path.text, unified ? "memory.current" : "memory.usage_in_bytes", "", 0);
    *cache = (int64_t)kernel_file_number(path.text, "memory.stat",
                                         unified ? "\nfile " : "\ntotal_cache ", 0);
}

int cgroup_open_oom_counter(const struct cgroup *cgroup)
{
    if (!cgroup->homes)
        return -1;
    struct path path = path_for(cgroup, CONTROL_MEMORY);
    AUTO_FD int dir = open(path.text, O_PATH | O_CLOEXEC);
    return openat(dir, cgroup->homes->unified ? "memory.events" : "memory.oom_control",
                  O_RDONLY | O_CLOEXEC);
}

uint32_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    AUTO_FD int counter = cgroup_open_oom_counter(cgroup);
    return oom_counter_read(counter);
}

static int remove_child(void *context, int dir_fd, const char *name, struct err *e)
{
    unlinkat(dir_fd, name, AT_REMOVEDIR);
    return 0;
}

/* An OCI runtime may have made a level of its own inside. */
static int remove_directory(const char *path, int64_t deadline, struct err *e)
{
    while (rmdir(path) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_steady_ms() >= deadline)
            return err_sys(e, "removing the cgroup %s", path);
        AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        dir_each(fd, remove_child, NULL, e);
        clock_sleep_ms(2);
    }
    return 0;
}

int cgroup_remove(const struct cgroup *cgroup, int64_t timeout_ms, struct err *e)
{
    int64_t deadline = clock_steady_ms() + timeout_ms;
    for (size_t i = 0; cgroup->homes && i < cgroup->homes->count; i++) {
        struct path path = path_in(cgroup, i);
        if (remove_directory(path.text, deadline, e) < 0)
            return err_code(e);
    }
    return 0;
}
