/*
 * clock_guard.h: keeps a wrong system clock from costing the daemon any data.
 *
 * While the guard runs, clock_wall_ms ignores a jump of the system clock until that has lasted five
 * minutes. For a day after it has followed one, clock_earliest_ms and clock_max_lag_ms still allow
 * for the former time, and whatever deletes by age goes by those. A note in the data directory
 * carries all this over a restart. After a reboot, a long gap since the note counts as a jump that
 * has been followed.
 *
 * Threads: there is one guard in a process, as there is one clock, and one thread drives it.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

/* `last_known` stands in for a missing note: a time that has surely passed, or 0. */
void clock_guard_start(int dir_fd, int64_t last_known);
/* Call it about once a second. It fails only if the note cannot be written. */
int clock_guard_check(int dir_fd, struct err *e);
