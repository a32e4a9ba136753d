/*
 * clean_run.h: a clean run: one command, in an exclusive sandbox on a trusted disk, into which only
 * the named paths of other snapshots have been copied.
 *
 * Threads: not shared.
 */
#pragma once

#include "cleanrun/plan.h"

struct clean_run;

/* Takes the plan. Returns once the copies are in place and the command has started. */
int clean_run_start(struct service *service, const char *project, struct run_plan *plan,
                    struct clean_run **out, struct err *e);
/* Ends the command if it still runs, and removes the sandbox. */
void clean_run_close(struct clean_run *run);
DEFINE_DROP(struct clean_run *, clean_run_close)

/*
 * Appends some more lines: the command's output, and then the files that the plan names. Returns 1,
 * 0 once that was all, or -EAGAIN by the deadline.
 */
int clean_run_read_output(struct clean_run *run, struct output_format format, struct hearsay *lines,
                          int64_t deadline, struct err *e);
struct command_view *clean_run_command(const struct clean_run *run);
/* Empty, unless a stock name got another version than it names. */
const char *clean_run_image_warning(const struct clean_run *run);
/* Call it after the last output. It signs the receipt, and removes the sandbox with the command. */
int clean_run_conclude(struct clean_run *run, json_t **receipt, struct err *e);
