/*
 * oom_counter.h: how many of a machine's processes the host's kernel has killed for lack of memory.
 *
 * The counter is a file of the machine's cgroup, open for reading. The kernel counts a kill before
 * it sends the signal, so whoever has heard of the death finds it counted.
 */
#pragma once

#include <stdint.h>

/* Returns 0 if `fd` is -1, or if the cgroup has gone. */
uint32_t oom_counter_read(int fd);
