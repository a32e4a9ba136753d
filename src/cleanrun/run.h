/*
 * run.h: a clean run: one command, in a sealed sandbox on a trusted disk, into which only the named
 * paths of other snapshots have been copied.
 *
 * Threads: not shared.
 */
#pragma once

#include "guest/hearsay.h"

struct service;
struct run;

/* `body` is the API's own. Returns once the copies are in place and the command has started. */
int run_start(struct service *service, const char *project, json_t *body, struct run **out,
              struct err *e);
/* Ends the command if it still runs, and removes the sandbox. */
void run_close(struct run *run);
DEFINE_DROP(struct run *, run_close)

/* Appends some more output lines. Returns 1, 0 once that was all, or -EAGAIN by the deadline. */
int run_read_output(struct run *run, struct hearsay *lines, int64_t deadline, struct err *e);
/* After the last output: removes the sandbox, and gives {"command": ..., "receipt": ...}. */
int run_conclude(struct run *run, json_t **out, struct err *e);
