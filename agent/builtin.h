/*
 * builtin.h: the parts of the agent that run like programs, on any image.
 *
 * Each has a process of its own with standard input and output, and the user that its task names.
 */
#pragma once

#include "agent/task.h"

int builtin_run(const struct task *task, struct err *e);

/*
 * Lets terminate and wind-down signal all that they can see. Only a sandbox's process 1 may call
 * this: a child cannot tell from its parent's id, since an orphan of an agent under test has the
 * host's init for one.
 */
void builtin_own_every_process(void);
