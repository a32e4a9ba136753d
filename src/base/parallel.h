/* parallel.h: one list of tasks, shared out among threads. */
#pragma once

#include <stddef.h>

#include "base/err.h"

#define PARALLEL_MAX_THREADS 16

/* The processors that this process may run on. */
unsigned parallel_cores(void);

typedef int parallel_task(void *context, size_t index, struct err *e);

/*
 * Runs tasks 0 to count - 1 on up to `threads` threads, the caller's among them. They start in
 * order, and none starts after one has failed. Returns the first failure, once all have ended.
 */
int parallel_run(size_t count, unsigned threads, parallel_task *task, void *context, struct err *e);
