/*
 * tar_stream.h: a tar archive, compressed or not, read once from front to back.
 *
 * Imports read it in the client, and uploads and sources in the agent. Decompression is a stage of
 * its own, so that the very bytes that are parsed can be hashed.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>

#include "base/scope.h"
#include "image/spool.h"

/* As a span's length, this means all that is left in the descriptor, which may be a pipe. */
#define UNTIL_END UINT64_MAX

struct tar_stream;

/* A tap is given every byte that leaves the decompressor. */
struct tar_tap {
    void *state;
    void (*take)(void *state, const void *bytes, size_t length);
};

/* `tap` may be NULL. */
int tar_stream_open(struct span input, const struct tar_tap *tap, struct tar_stream **out,
                    struct err *e);
struct archive *tar_stream_archive(struct tar_stream *stream);
bool tar_stream_is_compressed(struct tar_stream *stream);
/* Fails if the input merely stopped, with no end marker. Call it after the last entry. */
int tar_stream_check_end(struct tar_stream *stream, struct err *e);
/* Reads whatever follows the last entry, which a decompressor's own checks need. */
int tar_stream_finish(struct tar_stream *stream, struct err *e);
/* As archive_failure, but if the decompressor has failed it gives that cause. */
int tar_stream_failure(struct tar_stream *stream, struct err *e);
void tar_stream_close(struct tar_stream *stream);
DEFINE_DROP(struct tar_stream *, tar_stream_close)

/* Returns 1 with an entry, 0 at the end, or -1 for archive_failure to explain. */
int archive_next_entry(struct archive *archive, struct archive_entry **entry);
/* Turns libarchive's last error into ours, escaped since it may quote the archive. */
int archive_failure(struct archive *archive, struct err *e);
