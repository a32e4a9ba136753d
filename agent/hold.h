/*
 * hold.h: freezes a VM's processes for a memory snapshot. A copy that is restored from it then gets
 * its own entropy, time and name before any of them runs again.
 *
 * A cgroup's freezer does that unseen, whereas a parent would hear of SIGSTOP. So the agent lives
 * in a cgroup that all its children inherit, and steps out of it for the length of a hold.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"

int hold_set_up(struct err *e);
/* Freezes every cgroup, such as those of a container engine too. */
int hold_begin(struct err *e);
/* During a hold, freezes a child that the agent has just started. `pid` may be 0. */
void hold_add(pid_t pid);
/* Thaws what hold_begin froze, if anything. */
void hold_end(void);
