#include "base/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "base/text.h"

static atomic_bool is_guarded;
static _Atomic int64_t offset_in_use, former_offset;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

static struct timespec as_timespec(int64_t ms)
{
    return (struct timespec){.tv_sec = ms / SECOND_MS, .tv_nsec = ms % SECOND_MS * 1000000};
}

int64_t clock_boot_ms(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

/* Reads the wall clock and its offset, again if the thread was held up between the two clocks. */
static int64_t read_system(int64_t *offset)
{
    for (;;) {
        int64_t boot = clock_boot_ms(), wall = read_clock(CLOCK_REALTIME);
        *offset = wall - boot;
        if (clock_boot_ms() - boot <= CLOCK_TOLERANCE_MS / 10)
            return wall;
    }
}

int64_t clock_system_offset(void)
{
    int64_t offset;
    read_system(&offset);
    return offset;
}

/* read_times loads in the reverse order, so it never sees a new offset without the former. */
void clock_set_offsets(int64_t in_use, int64_t former)
{
    former_offset = former;
    offset_in_use = in_use;
    is_guarded = true;
}

/* A time whose offset agrees with the system clock is exactly that clock's reading. */
struct times {
    int64_t system, in_use, former;
};

static int64_t shifted(int64_t time, int64_t by)
{
    return llabs(by) <= CLOCK_TOLERANCE_MS ? time : time + by;
}

static struct times read_times(void)
{
    int64_t offset, system = read_system(&offset);
    int64_t in_use = shifted(system, offset_in_use - offset);
    return (struct times){system, in_use, shifted(system, former_offset - offset)};
}

int64_t clock_wall_ms(void)
{
    return is_guarded ? read_times().in_use : read_clock(CLOCK_REALTIME);
}

int64_t clock_earliest_ms(void)
{
    if (!is_guarded)
        return clock_wall_ms();
    struct times now = read_times();
    return MIN(now.system, MIN(now.in_use, now.former));
}

int64_t clock_max_lag_ms(void)
{
    if (!is_guarded)
        return 0;
    struct times now = read_times();
    return MAX(now.system, MAX(now.in_use, now.former)) - now.in_use;
}

int64_t clock_steady_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_steady_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

void clock_sleep_ms(int64_t duration)
{
    struct timespec left = as_timespec(duration);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

bool clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    struct timespec until = as_timespec(deadline);
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until) == 0;
}

bool clock_lock_until(pthread_mutex_t *mutex, int64_t deadline)
{
    struct timespec until = as_timespec(deadline);
    return pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &until) == 0;
}

const char *clock_format(char out[static CLOCK_TEXT_SIZE], int64_t wall_ms)
{
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t used = strftime(out, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    text_format(out + used, CLOCK_TEXT_SIZE - used, ".%03dZ", (int)(wall_ms % SECOND_MS));
    return out;
}

int64_t clock_cpu_ms(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return used.tv_sec * SECOND_MS + used.tv_nsec / 1000000;
}
