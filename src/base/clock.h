/* clock.h: the host's time, in milliseconds. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* The time since 1970, for records. In the daemon it follows only lasting jumps (clock_guard.h). */
int64_t clock_wall_ms(void);
/* The earliest that the true time may be. Whatever is deleted for its age goes by this. */
int64_t clock_earliest_ms(void);
/* How much later than clock_wall_ms the true time may be: 0 unless the system clock has jumped. */
int64_t clock_max_lag_ms(void);
/* The steady clock never steps, and is for deadlines and durations. */
int64_t clock_steady_ms(void);
/* The same clock, in microseconds. */
int64_t clock_steady_us(void);
/* The time since boot never steps either, and counts the machine's sleep too. */
int64_t clock_boot_ms(void);
void clock_sleep_ms(int64_t duration);

/* Waits on `cond` until a steady-clock deadline. False once that has passed. */
bool clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);
/* Locks `mutex`, unless a steady-clock deadline passes first. */
bool clock_lock_until(pthread_mutex_t *mutex, int64_t deadline);

/* The guard uses these. An offset is a wall-clock time less the time since boot. */
#define CLOCK_TOLERANCE_MS SECOND_MS
int64_t clock_system_offset(void);
void clock_set_offsets(int64_t in_use, int64_t former);

#define CLOCK_TEXT_SIZE 32
/* RFC 3339 in UTC, with milliseconds. Returns `out`. */
const char *clock_format(char out[static CLOCK_TEXT_SIZE], int64_t wall_ms);
/* A process's CPU time, or 0 if it has gone. The caller makes sure that the pid is still its. */
int64_t clock_cpu_ms(pid_t pid);
