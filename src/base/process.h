/* process.h: child processes, started without a shell and held by a pidfd. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

#define PROCESS_MAX_FDS 16
#define PROCESS_NO_DEADLINE INT64_MAX

struct process_spec {
    const char *const *argv;
    const char *const *env; /* NULL: ours */
    int program_fd;         /* 0: look argv[0] up on PATH */
    const int *fds;         /* become 0, 1, 2, ...; -1 is /dev/null. No others are inherited. */
    size_t fd_count;
};

struct process {
    pid_t pid; /* 0: none */
    int pidfd;
};

/* The child has default signal handling and its own session, so a terminal's ^C skips it. */
int process_start(const struct process_spec *spec, struct process *out, struct err *e);

/* Holds a child that the caller has forked. If that fails, the child is ended. */
int process_hold(pid_t pid, const char *name, struct process *out, struct err *e);

/*
 * Reaps it, and returns its exit status (128 + signal if it was killed). At the steady-clock
 * deadline it returns -ETIMEDOUT and the process is still held.
 */
int process_wait(struct process *process, int64_t deadline, struct err *e);

/* Kills and reaps it, if there is one. Usable with AUTO. */
void process_end(struct process *process);
/* Starts a program and returns its exit status. One that misses the deadline is killed. */
int process_run(const struct process_spec *spec, int64_t deadline, struct err *e);

/*
 * Opens one of Firsthand's own programs, from beside the running one or from
 * ../libexec/firsthand. Returns the descriptor, or a negative errno.
 */
int process_open_sibling(const char *name, struct err *e);
/* Finds a program in `first`, a list like PATH or NULL, and then in the system's directories. */
int process_find(const char *name, const char *package, const char *first,
                 char path[static PATH_MAX], struct err *e);
/* Where the running program's file is. */
int process_own_path(char out[static PATH_MAX], struct err *e);
