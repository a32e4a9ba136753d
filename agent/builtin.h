/*
 * builtin.h: the parts of the agent that run like programs, on any image.
 *
 * Each has a process of its own with standard input and output, and the user that its task names.
 */
#pragma once

#include <sys/types.h>

#include "agent/task.h"

int builtin_run(const struct task *task, struct err *e);

/*
 * Lets wind-down kill all that it can see. Only a sandbox's process 1 may say so: a child cannot
 * tell from its parent's id, since an orphan of an agent under test has the host's init for one.
 */
void builtin_own_every_process(void);

/* Told of each directory that make_directories has made. */
typedef int directory_listener(void *context, const char *path, struct err *e);
/* Like mkdir -p. `made` may be NULL. */
int make_directories(const char *path, directory_listener *made, void *context, struct err *e);
/* A listener whose context is the `struct user` who is to own them. */
directory_listener give_to_user;

/* Copies to the end of `from`. Returns 0 or a negative errno, and leaves errno set. */
int copy_contents(int from, int to);
