/*
 * backlog.h: tells when a running command's stream has caught up with the command.
 *
 * The API replays a command's output and then follows it, with no mark between the two. The replay
 * comes as fast as the connection carries it, so it is over once the stream has slowed down.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It starts as zeros. */
struct backlog {
    int64_t period_start; /* on the steady clock, or 0 until the reply has begun */
    size_t period_bytes;
};

void backlog_begin(struct backlog *backlog);
/* `busy_ms` is how long it took to pass the bytes on, which is no slowness of the stream. */
void backlog_note_output(struct backlog *backlog, size_t length, int64_t busy_ms);
bool backlog_has_ended(struct backlog *backlog);
