/*
 * oci.c: the launcher's half of the container driver.
 *
 * A container starts like a VM, on a boot image that holds only the agent. So it can be started
 * ahead of need, and the OCI runtime, which is root, never looks at a tenant's files.
 */
#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/container/filter.h"
#include "runtime/host.h"
#include "runtime/launcher/child.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/launcher/kernel_file.h"

#define BOOT_IMAGE_AGENT "/firsthand-agent"
#define MAX_PROCESSES 4096
#define RUNTIME_TIMEOUT_MS (2 * MINUTE_MS)

/* The launcher sets the first two, and each supervisor the last, in its own copy of the memory. */
static char program[PATH_MAX];
static int filter_fd, user_namespace;

/* The agent drops the first two once it has booted. All apply only in the user namespace. */
static const char *const capabilities[] = {"CAP_SYS_ADMIN",
                                           "CAP_NET_ADMIN",
                                           "CAP_AUDIT_WRITE",
                                           "CAP_CHOWN",
                                           "CAP_DAC_OVERRIDE",
                                           "CAP_FOWNER",
                                           "CAP_FSETID",
                                           "CAP_KILL",
                                           "CAP_NET_BIND_SERVICE",
                                           "CAP_NET_RAW",
                                           "CAP_SETFCAP",
                                           "CAP_SETGID",
                                           "CAP_SETPCAP",
                                           "CAP_SETUID",
                                           "CAP_SYS_CHROOT",
                                           "CAP_SYS_PTRACE",
                                           NULL};

/* These files reveal the host or other tenants, though anyone may read them. */
static const char *const masked[] = {"/proc/acpi",
                                     "/proc/cmdline",
                                     "/proc/diskstats",
                                     "/proc/interrupts",
                                     "/proc/kcore",
                                     "/proc/key-users",
                                     "/proc/keys",
                                     "/proc/partitions",
                                     "/proc/sched_debug",
                                     "/proc/scsi",
                                     "/proc/timer_list",
                                     "/proc/fs",
                                     "/sys/devices/virtual/block",
                                     "/sys/devices/virtual/powercap",
                                     "/sys/firmware",
                                     "/sys/fs/ext4",
                                     NULL};

static const char *const read_only[] = {"/proc/sys", "/proc/sysrq-trigger", NULL};

static const struct mount_point {
    const char *destination, *type;
    const char *options[7];
} mounts[] = {
    {"/proc", "proc", {"nosuid", "noexec", "nodev"}},
    {"/dev", "tmpfs", {"nosuid", "mode=755", "size=1m", "nr_inodes=1024"}},
    {"/dev/pts", "devpts", {"nosuid", "noexec", "ptmxmode=0666", "mode=0620", "gid=5", "max=256"}},
    {"/sys", "sysfs", {"nosuid", "noexec", "nodev", "ro"}},
};

static json_t *text_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, json_string(*texts));
    return list;
}

static json_t *mount_list(void)
{
    json_t *list = json_array();
    for (const struct mount_point *m = mounts; m < mounts + COUNT_OF(mounts); m++)
        json_array_append_new(list, json_pack("{ss ss ss so}", "destination", m->destination,
                                              "type", m->type, "source", m->type, "options",
                                              text_list(m->options)));
    return list;
}

/* The process runs without no-new-privileges, because sudo has to work. */
static json_t *process(void)
{
    AUTO_JSON json_t *set = text_list(capabilities);
    return json_pack("{s[s] ss s{si si} sb s{sO sO sO}}", "args", BOOT_IMAGE_AGENT, "cwd", "/",
                     "user", "uid", 0, "gid", 0, "noNewPrivileges", false, "capabilities",
                     "bounding", set, "effective", set, "permitted", set);
}

static json_t *isolation(const struct supervisor *s)
{
    char user_path[48], cgroup[CGROUP_PATH_SIZE];
    /*
     * Since 1.1.11, runc takes any path that starts with /proc/PID for that process's own
     * namespace, and compares the mappings of the wrong one. The dot makes it open the path
     * instead.
     */
    TEXT_FORMAT(user_path, "/proc/./%d/fd/%d", getpid(), user_namespace);
    json_t *namespaces = json_pack("[{ss ss}]", "type", "user", "path", user_path);
    static const char *const fresh[] = {"pid", "mount", "network", "ipc", "uts", "cgroup"};
    for (size_t i = 0; i < COUNT_OF(fresh); i++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", fresh[i]));
    /* runc 1.1 wants the mappings even of a namespace that it only joins. */
    AUTO_JSON json_t *ids = json_pack("[{si sI si}]", "containerID", 0, "hostID",
                                      (json_int_t)s->slot.first_uid, "size", SLOT_UID_COUNT);
    return json_pack("{so sO sO ss so so s{ss ss}}", "namespaces", namespaces, "uidMappings", ids,
                     "gidMappings", ids, "cgroupsPath", cgroup_oci_path(&s->slot.cgroup, cgroup),
                     "maskedPaths", text_list(masked), "readonlyPaths", text_list(read_only),
                     "sysctl", "net.ipv4.ping_group_range", "0 65535",
                     "net.ipv4.ip_unprivileged_port_start", "0");
}

static int write_config(const struct supervisor *s, struct err *e)
{
    AUTO_JSON json_t *config = json_pack("{ss s{ss sb} so so so}", "ociVersion", "1.0.2", "root",
                                         "path", BOOT_IMAGE_DIR, "readonly", true, "process",
                                         process(), "mounts", mount_list(), "linux", isolation(s));
    if (!config)
        return err_no_memory(e);
    if (json_dump_file(config, "config.json", JSON_COMPACT) < 0)
        return err_sys(e, "writing the container's configuration");
    return 0;
}

static int make_boot_image(int agent_fd, struct err *e)
{
    static const char *const directories[] = {BOOT_DIRECTORIES};
    AUTO_FD int root = -1, copy = -1;
    if (mkdir(BOOT_IMAGE_DIR, 0755) < 0 || (root = open(BOOT_IMAGE_DIR, O_PATH | O_CLOEXEC)) < 0)
        return err_sys(e, "making the boot image");
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        if (mkdirat(root, directories[i], 0755) < 0)
            return err_sys(e, "making /%s in the boot image", directories[i]);
    }
    copy = open(BOOT_IMAGE_DIR BOOT_IMAGE_AGENT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    ssize_t copied = copy < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(copy, agent_fd, NULL, GIB);
    return copied < 0 ? err_sys(e, "copying the agent into the boot image") : 0;
}

static int set_up(const struct launcher *launcher, int *programs, struct err *e)
{
    if (host_find_oci_runtime(program, e) < 0)
        return err_code(e);
    filter_fd = filter_compile(e);
    return filter_fd < 0 ? err_code(e) : make_boot_image(programs[0], e);
}

/*
 * The kernel charges what a user namespace consumes (inotify watches, pending signals, ...) to the
 * user that made it as well. So the sandbox's own uid makes it, and root's allowances stay whole.
 */
static _Noreturn void hold_user_namespace(uid_t owner)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 &&
        setresgid(owner, owner, owner) == 0 && setresuid(owner, owner, owner) == 0 &&
        unshare(CLONE_NEWUSER) == 0)
        raise(SIGSTOP);
    _exit(errno);
}

static int make_user_namespace(struct supervisor *s, struct err *e)
{
    AUTO(process_end) struct process holder = {.pid = fork(), .pidfd = -1};
    if (holder.pid == 0)
        hold_user_namespace(s->slot.first_uid);
    siginfo_t state;
    if (holder.pid < 0 || waitid(P_PID, (id_t)holder.pid, &state, WSTOPPED | WEXITED | WNOWAIT))
        return err_sys(e, "making a user namespace");
    if (state.si_code != CLD_STOPPED) {
        errno = state.si_status;
        return err_sys(e, "making a user namespace");
    }
    char directory[32], path[48], map[48];
    TEXT_FORMAT(directory, "/proc/%d", holder.pid);
    TEXT_FORMAT(path, "%s/ns/user", directory);
    TEXT_FORMAT(map, "0 %u %u", s->slot.first_uid, SLOT_UID_COUNT);
    if (kernel_file_write(directory, "uid_map", map, e) < 0 ||
        kernel_file_write(directory, "gid_map", map, e) < 0)
        return err_code(e);
    user_namespace = open(path, O_RDONLY | O_CLOEXEC);
    return user_namespace < 0 ? err_sys(e, "holding a user namespace") : 0;
}

/*
 * The runtime exits once the agent runs, which makes the agent our child. crun is started inside
 * the cgroup and told to leave cgroups alone, which is quicker. runc has no such switch, and
 * joins the cgroup that its configuration names.
 */
static int run_oci_runtime(struct supervisor *s, int agent_channel, struct err *e)
{
    bool crun = text_ends_with(program, "/crun");
    const char *const argv[] = {program,
                                crun ? "--cgroup-manager=disabled" : "--rootless=false",
                                "--root=" SUPERVISOR_DIR "/state",
                                "run",
                                "--detach",
                                "--no-new-keyring",
                                "--preserve-fds=1",
                                "--pid-file=" SUPERVISOR_DIR "/pid",
                                "sandbox",
                                NULL};
    const int fds[] = {STDIN_FILENO, s->console, s->console, [BOOT_CHANNEL_FD] = agent_channel};
    struct child_spec spec = {.argv = argv,
                              .fds = fds,
                              .fd_count = COUNT_OF(fds),
                              .cgroup = crun ? &s->slot.cgroup : NULL};
    AUTO(process_end) struct process runtime = {0};
    if (child_start(&spec, &runtime, e) < 0)
        return err_code(e);
    int status = process_wait(&runtime, clock_steady_ms() + RUNTIME_TIMEOUT_MS, e);
    if (status != 0)
        return status < 0 ? status : err_set(e, -EIO, "%s exited with %d", argv[0], status);
    pid_t pid = (pid_t)kernel_file_number(".", "pid", "", 0);
    if (pid <= 0)
        return err_set(e, -EIO, "%s named no process", argv[0]);
    s->guest = (struct process){.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    return watchdog_watch(&s->watchdog, s->guest.pidfd, e);
}

static int attach_network(struct supervisor *s, struct err *e)
{
    char path[48];
    TEXT_FORMAT(path, "/proc/%d/ns/net", s->guest.pid);
    AUTO_FD int namespace = open(path, O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        return err_sys(e, "opening the container's network namespace");
    return network_attach_namespace(s->network, namespace, e);
}

static int prepare(struct supervisor *s, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making the channel");
    s->channel = ends[0];
    AUTO_FD int agent_channel = ends[1];
    if (make_user_namespace(s, e) < 0 || write_config(s, e) < 0)
        return err_code(e);
    if (run_oci_runtime(s, agent_channel, e) < 0)
        return err_code(e);
    return s->network ? attach_network(s, e) : 0;
}

static struct cgroup_limits limits(const struct supervisor *s)
{
    const struct machine_shape *shape = &s->shape;
    return (struct cgroup_limits){
        .memory_bytes = shape->memory_mb * MIB, .cpus = shape->vcpus, .processes = MAX_PROCESSES};
}

/* Returns the detached mount. */
static int mount_disk(struct supervisor *s, const struct boot_config *boot, size_t i, struct err *e)
{
    enum loop_use use = boot->reader                             ? LOOP_NO_EXECUTE
                        : i > 0 && boot->drives[i - 1].read_only ? LOOP_READ_ONLY
                                                                 : LOOP_READ_WRITE;
    AUTO_FD int disk = disk_file_open(s->disk_mounts[i], e);
    AUTO_FD int mount =
        disk < 0 ? disk : loop_mount_open(&s->loop_mounts[i], disk, user_namespace, use, e);
    if (mount < 0 || slot_note_loop(&s->slot, i, s->loop_mounts[i].loop, e) < 0)
        return err_code(e);
    return fd_take(&mount);
}

static int start(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e)
{
    if (request->start_mode != START_COLD || given->count > 0 ||
        request->boot.disk_count != shape_disk_count(&s->shape))
        return err_set(e, -EINVAL, "a container cannot be started that way");
    AUTO(message_fds_close) struct message_fds sent = {.count = 1};
    sent.fd[0] = fcntl(filter_fd, F_DUPFD_CLOEXEC, 0);
    for (size_t i = 0; i < request->boot.disk_count; i++) {
        int mount = mount_disk(s, &request->boot, i, e);
        if (mount < 0)
            return mount;
        sent.fd[sent.count++] = mount;
    }
    if (message_send(s->channel, &request->boot, sizeof request->boot, &sent, e) < 0)
        return err_code(e);
    out->fd[out->count++] = fd_take(&s->channel);
    return 0;
}

const struct launcher_driver container_launcher_driver = {
    .program_count = 1, /* the agent */
    .set_up = set_up,
    .prepare = prepare,
    .limits = limits,
    .start = start,
};
