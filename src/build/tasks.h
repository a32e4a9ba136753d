/*
 * tasks.h: what a build asks of a step's guest. guest/build_tasks.h lists the built-ins.
 *
 * Trust: this is the only part of a build that hears a guest. Its output goes to the client, and
 *        its error text into a refusal. All that the callers learn is whether a task succeeded.
 *        Each wait ends with the build.
 */
#pragma once

#include "build/state.h"

struct guest;
struct guest_task;

/* These two take `args`, where NULL means that memory ran out. The first is for one with input. */
int task_open(struct build *build, struct guest *guest, const char *builtin, json_t *args,
              struct guest_task **out, struct err *e);
int task_run(struct build *build, struct guest *guest, const char *builtin, json_t *args,
             struct err *e);
void task_close(struct guest_task *task);
DEFINE_DROP(struct guest_task *, task_close)
#define AUTO_TASK AUTO(task_close_drop)

/* This is a byte_sink. */
int task_write(void *task, const void *bytes, size_t length, struct err *e);
/* Gives the task an archive of what the patterns match on another disk, which a reader makes. */
int task_write_from_disk(struct guest_task *task, const struct build_disk *disk, json_t *patterns,
                         struct err *e);
/* Ends the input, and returns 0 once the guest says that the task has succeeded. */
int task_finish(struct guest_task *task, struct err *e);

/* Runs `argv`, a list of strings, with more variables. Refuses unless it exits with 0. */
int task_run_command(struct build *build, struct guest *guest, const json_t *argv,
                     const json_t *env, struct err *e);
