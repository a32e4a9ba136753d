/*
 * writeback.h: hands dirty pages to the host soon after they are written.
 *
 * The host stores changed blocks ahead of a snapshot, but sees none that still sit in the page
 * cache, where Linux would keep them for half a minute.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct writeback {
    pid_t pid;      /* of the child that is flushing; the reaper clears this */
    int64_t due_at; /* 0: nothing to do */
    int64_t look_at;
    int64_t used_before; /* the disk's bytes in use when `due_at` was set */
};

/* Call it before each wait, with `busy` set while a job runs. It may make `wake_at` earlier. */
void writeback_tend(struct writeback *writeback, bool busy, int64_t *wake_at);
