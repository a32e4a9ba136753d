/*
 * spawn.h: a child process for a program or a built-in.
 *
 * Whatever touches the disk happens in such a child, so a slow, full or frozen filesystem never
 * holds up the agent itself.
 */
#pragma once

#include <sys/types.h>

#include "agent/task.h"

/* What a child says on its status socket. A program that starts just closes it. */
struct child_status {
    enum { CHILD_STARTED, CHILD_FAILED } event;
    enum wire_fault fault;
    char why[WIRE_MAX_ERROR_TEXT];
};

/* The agent's ends: all non-blocking, and -1 where there is none. */
struct child_ends {
    int status, input, output[2];
};

#define NO_CHILD_ENDS ((struct child_ends){-1, -1, {-1, -1}})

typedef int builtin_runner(const struct task *task, struct err *e);

/* The child leads a session of its own. The ends are the caller's to close, even on failure. */
int spawn(const struct task *task, builtin_runner *run_builtin, pid_t *pid, struct child_ends *ends,
          struct err *e);
void child_ends_close(struct child_ends *ends);

/* A built-in calls this once its arguments have proved good, before any output. */
void spawn_report_start(void);
/* The same, for one whose output needs room for a whole window. */
void spawn_begin_output(void);
