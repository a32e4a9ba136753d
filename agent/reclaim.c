#include "agent/reclaim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "agent/boot_steps.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define LOOK_EVERY_MS (10 * SECOND_MS)
/* The files that were used last stay, so that the next command finds its programs. */
#define KEPT_KIB (128 * KIB)
/*
 * A VM is idle if it has used less of its disks and of one processor than this between two looks.
 */
#define IDLE_DISK_KIB (4 * KIB)
#define IDLE_CPU_US (LOOK_EVERY_MS * 1000 / 10)

static struct {
    int64_t look_at; /* 0 in a container */
    int64_t disk_kib, cpu_us;
    int64_t disk_kib_when_reclaimed;
} last;

/* Adds up the numbers that follow each of the labels, which end with NULL. */
static int64_t sum_figures(const char *path, const char *const *labels)
{
    struct err missing;
    AUTO_BUF struct buf text = {0};
    int64_t sum = 0;
    file_read(AT_FDCWD, path, 64 * KIB, &text, &missing);
    for (; *labels; labels++) {
        const char *at = strstr(buf_text(&text), *labels);
        sum += at ? strtoll(at + strlen(*labels), NULL, 10) : 0;
    }
    return sum;
}

#define SUM_FIGURES(path, ...) sum_figures(path, (const char *const[]){__VA_ARGS__, NULL})

/* Only free runs of 2 MiB are reported to the host, so what was freed is then moved together. */
static void start_reclaiming(int64_t kib)
{
    struct err partly;
    char amount[24];
    if (kib <= 0 || fork() != 0)
        return;
    closefrom(STDERR_FILENO + 1);
    TEXT_FORMAT(amount, "%" PRId64 "K", kib);
    boot_write("/sys/fs/cgroup/memory.reclaim", amount, &partly);
    boot_write("/proc/sys/vm/compact_memory", "1", &partly);
    _exit(0);
}

static void look(void)
{
    int64_t disk_kib = SUM_FIGURES("/proc/vmstat", "\npgpgin ", "\npgpgout ");
    int64_t cpu_us = SUM_FIGURES("/sys/fs/cgroup/cpu.stat", "usage_usec ");
    bool is_idle =
        disk_kib - last.disk_kib < (int64_t)IDLE_DISK_KIB && cpu_us - last.cpu_us < IDLE_CPU_US;
    last.disk_kib = disk_kib;
    last.cpu_us = cpu_us;
    /*
     * The cache grows only with the disks' use, so without more of that there is nothing to gain.
     */
    if (!is_idle || disk_kib - last.disk_kib_when_reclaimed < (int64_t)KEPT_KIB / 2)
        return;
    last.disk_kib_when_reclaimed = disk_kib;
    start_reclaiming(SUM_FIGURES("/proc/meminfo", "\nActive(file):", "\nInactive(file):") -
                     (int64_t)KEPT_KIB);
}

void reclaim_set_up(void)
{
    last.look_at = clock_steady_ms() + LOOK_EVERY_MS;
}

void reclaim_tend(int64_t *wake_at)
{
    if (!last.look_at)
        return;
    if (clock_steady_ms() >= last.look_at) {
        look();
        reclaim_set_up();
    }
    *wake_at = MIN(*wake_at, last.look_at);
}
