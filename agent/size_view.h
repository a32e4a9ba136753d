/*
 * size_view.h: shows a container its own size in the places where Linux would show the host's.
 *
 * Programs size their heaps and their pools of workers by these figures. They limit nothing: the
 * cgroups do that, and the container's processes still run on any of the host's processors.
 *
 * Threads: once it is open, the last two functions may be called from any thread.
 */
#pragma once

#include <sched.h>
#include <sys/sysinfo.h>

#include "base/err.h"
#include "runtime/boot_config.h"

/* Covers the files in /proc and /sys. Where it is never called, the other functions do nothing. */
int size_view_open(const struct boot_config *boot, struct err *e);

/* Rewrites the files whose figures change. */
void size_view_refresh(void);
/* Call it before each wait, with `busy` set while a command runs. It may make `wake_at` earlier. */
void size_view_tend(bool busy, int64_t *wake_at);

/* These return false if the kernel's own answer will do. */
bool size_view_sysinfo(struct sysinfo *out);
bool size_view_narrow(cpu_set_t *affinity);
