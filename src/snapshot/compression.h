/*
 * compression.h: zstd frames, with working memory that each thread keeps until it ends.
 *
 * Threads: safe to share.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns the frame's length, or 0 if it does not fit in `room`. */
size_t compression_shrink(const void *plain, size_t length, void *frame, size_t room);
/* Returns false unless the frame holds exactly `length` bytes. */
bool compression_expand(const void *frame, size_t frame_length, void *plain, size_t length);
