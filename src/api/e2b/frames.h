/*
 * frames.h: the frames of the Connect protocol's streams. Each is a byte of flags, a big-endian u32
 * length, and that many bytes of JSON.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

#define CONNECT_STREAM_TYPE "application/connect+json"

enum { FRAME_PREFIX_SIZE = 5, FRAME_MESSAGE = 0, FRAME_END = 2 };

/*
 * Measures the client's frame that `bytes` start with. Returns its whole size, or 0 if it has not
 * all arrived. Refuses one that is no plain message, or whose JSON is longer than `limit`.
 */
ssize_t connect_frame_measure(const void *bytes, size_t length, size_t limit, struct err *e);
/* Takes `message`, which may be NULL if memory ran out. */
void connect_frame_add(struct buf *out, uint8_t flags, json_t *message);
