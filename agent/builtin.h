/*
 * builtin.h: the parts of the agent that run like programs, on any image.
 *
 * Each has a process of its own with standard input and output, and the user that its task names.
 */
#pragma once

#include <sys/types.h>

#include "agent/task.h"

int builtin_run(const struct task *task, struct err *e);

/* Told of each directory that make_directories has made. */
typedef int directory_listener(void *context, const char *path, struct err *e);
/* Like mkdir -p. `made` may be NULL. */
int make_directories(const char *path, directory_listener *made, void *context, struct err *e);

/* Copies to the end of `from`. Returns 0 or a negative errno, and leaves errno set. */
int copy_contents(int from, int to);
