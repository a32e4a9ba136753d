#include "base/clock.h"

#include <errno.h>
#include <time.h>

#include "base/text.h"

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

int64_t clock_wall_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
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
