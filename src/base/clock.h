/* clock.h: the host's time, in milliseconds. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* Since 1970: for records. */
int64_t clock_wall_ms(void);
/* Never steps: for deadlines and durations. */
int64_t clock_steady_ms(void);
void clock_sleep_ms(int64_t duration);

/* Waits on `cond` until a steady-clock deadline. False once that has passed. */
bool clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);
/* Locks `mutex`, unless a steady-clock deadline passes first. */
bool clock_lock_until(pthread_mutex_t *mutex, int64_t deadline);

#define CLOCK_TEXT_SIZE 32
/* RFC 3339 in UTC, with milliseconds. Returns `out`. */
const char *clock_format(char out[static CLOCK_TEXT_SIZE], int64_t wall_ms);
