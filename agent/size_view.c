#include "agent/size_view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "agent/boot_steps.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define CGROUPS "/sys/fs/cgroup/"

enum { REFRESH_EVERY_MS = 250, TICKS_PER_SECOND = 100 };

static struct {
    bool is_open, is_unified;
    uint64_t memory_bytes;
    cpu_set_t cpus;
    int meminfo_fd, stat_fd;
    int64_t booted_at, refresh_at;
} view;

struct memory_use {
    uint64_t free, files, shared;
};

/* It allocates nothing, since the allocator itself may make a call that we have to answer. */
static const char *read_small(const char *path, char out[static 4096])
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? 0 : read(fd, out, 4095);
    out[MAX(count, 0)] = '\0';
    return out;
}

static uint64_t figure(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static struct memory_use measure_memory(void)
{
    char text[4096];
    read_small(view.is_unified ? CGROUPS "memory.current" : CGROUPS "memory/memory.usage_in_bytes",
               text);
    uint64_t used = MIN(figure(text, ""), view.memory_bytes);
    read_small(view.is_unified ? CGROUPS "memory.stat" : CGROUPS "memory/memory.stat", text);
    uint64_t files = MIN(figure(text, "\nactive_file ") + figure(text, "\ninactive_file "), used);
    return (struct memory_use){view.memory_bytes - used, files,
                               MIN(figure(text, "\nshmem "), used - files)};
}

static uint64_t busy_ticks(void)
{
    char text[4096];
    if (view.is_unified)
        return figure(read_small(CGROUPS "cpu.stat", text), "usage_usec ") /
               (1000000 / TICKS_PER_SECOND);
    return figure(read_small(CGROUPS "cpuacct/cpuacct.usage", text), "") /
           (1000000000 / TICKS_PER_SECOND);
}

static int64_t uptime_seconds(uint64_t *ticks)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    *ticks = (uint64_t)now.tv_sec * TICKS_PER_SECOND +
             (uint64_t)now.tv_nsec / (1000000000 / TICKS_PER_SECOND);
    return now.tv_sec;
}

/* The figures have a fixed width, so that a reader who meets a rewrite still gets whole lines. */
static void describe_memory(struct buf *out)
{
    struct memory_use use = measure_memory();
    const struct {
        const char *label;
        uint64_t bytes;
    } lines[] = {{"MemTotal:", view.memory_bytes},
                 {"MemFree:", use.free},
                 {"MemAvailable:", use.free + use.files},
                 {"Buffers:", 0},
                 {"Cached:", use.files + use.shared},
                 {"SwapCached:", 0},
                 {"Active:", view.memory_bytes - use.free - use.files},
                 {"Inactive:", use.files},
                 {"SwapTotal:", 0},
                 {"SwapFree:", 0},
                 {"Shmem:", use.shared},
                 {"SReclaimable:", 0}};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buf_format(out, "%-15s%10" PRIu64 " kB\n", lines[i].label, lines[i].bytes / KIB);
}

/* The cgroup's time is spread evenly over the processors that are shown. */
static void describe_activity(struct buf *out)
{
    uint64_t count = (uint64_t)CPU_COUNT(&view.cpus), elapsed;
    uptime_seconds(&elapsed);
    uint64_t busy = MIN(busy_ticks(), elapsed * count), idle = elapsed * count - busy;
    buf_format(out, "cpu  %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", busy, idle);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &view.cpus))
            buf_format(out, "cpu%d %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", cpu, busy / count,
                       idle / count);
    }
    buf_format(out,
               "intr 0\nctxt 0\nbtime %" PRId64 "\nprocesses 0\nprocs_running 1\nprocs_blocked 0\n"
               "softirq 0\n",
               view.booted_at);
}

static void rewrite(int fd, void (*describe)(struct buf *out))
{
    AUTO_BUF struct buf text = {0};
    describe(&text);
    if (!text.failed && io_write_at(fd, text.bytes, text.length, 0) == 0 &&
        ftruncate(fd, (off_t)text.length) < 0)
        view.refresh_at = 0;
}

void size_view_refresh(void)
{
    if (!view.is_open)
        return;
    view.refresh_at = clock_steady_ms() + REFRESH_EVERY_MS;
    rewrite(view.meminfo_fd, describe_memory);
    rewrite(view.stat_fd, describe_activity);
}

void size_view_tend(bool busy, int64_t *wake_at)
{
    if (!view.is_open || !busy)
        return;
    if (clock_steady_ms() >= view.refresh_at)
        size_view_refresh();
    *wake_at = MIN(*wake_at, view.refresh_at);
}

/* Each container is shown other processors, so programs that bind to theirs do not all meet. */
static void choose_cpus(const cpu_set_t *all, uint32_t wanted)
{
    uint32_t count = (uint32_t)CPU_COUNT(all), position;
    random_fill(&position, sizeof position);
    position %= count;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, all) && position++ % count < wanted)
            CPU_SET(cpu, &view.cpus);
    }
}

/* The other processors look as if they were offline. A paragraph describes each. */
static int show_cpus(struct err *e)
{
    AUTO_BUF struct buf real = {0}, described = {0}, online = {0};
    if (file_read(AT_FDCWD, "/proc/cpuinfo", 16 * MIB, &real, e) < 0)
        return err_code(e);
    for (const char *at = buf_text(&real), *end; (end = strstr(at, "\n\n")); at = end + 2) {
        if (!text_after(at, "processor") || CPU_ISSET(figure(at, ": "), &view.cpus))
            buf_add(&described, at, (size_t)(end + 2 - at));
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &view.cpus))
            buf_format(&online, "%s%d", online.length ? "," : "", cpu);
    }
    buf_add_u8(&online, '\n');
    if (boot_cover("/proc/cpuinfo", buf_text(&described), e) < 0)
        return err_code(e);
    return boot_cover("/sys/devices/system/cpu/online", buf_text(&online), e);
}

static int cover_and_open(const char *path, int *fd, struct err *e)
{
    char source[64];
    if (boot_cover(path, "", e) < 0)
        return err_code(e);
    *fd = open(boot_cover_source(source, path), O_WRONLY | O_CLOEXEC);
    return *fd < 0 ? err_sys(e, "opening %s", source) : 0;
}

int size_view_open(const struct boot_config *boot, struct err *e)
{
    cpu_set_t all;
    uint64_t ticks;
    if (sched_getaffinity(0, sizeof all, &all) < 0)
        return err_sys(e, "asking for the host's processors");
    choose_cpus(&all, boot->vcpus);
    view.memory_bytes = boot->memory_mb * MIB;
    view.is_unified = access(CGROUPS "cgroup.controllers", F_OK) == 0;
    view.booted_at = time(NULL) - uptime_seconds(&ticks);
    if (show_cpus(e) < 0 || cover_and_open("/proc/meminfo", &view.meminfo_fd, e) < 0 ||
        cover_and_open("/proc/stat", &view.stat_fd, e) < 0)
        return err_code(e);
    view.is_open = true;
    size_view_refresh();
    return 0;
}

bool size_view_sysinfo(struct sysinfo *out)
{
    if (!view.is_open)
        return false;
    uint64_t ticks;
    struct memory_use use = measure_memory();
    *out = (struct sysinfo){.uptime = uptime_seconds(&ticks),
                            .totalram = view.memory_bytes,
                            .freeram = use.free,
                            .sharedram = use.shared,
                            .procs = 1,
                            .mem_unit = 1};
    return true;
}

bool size_view_narrow(cpu_set_t *affinity)
{
    CPU_AND(affinity, affinity, &view.cpus);
    return CPU_COUNT(affinity) > 0;
}
