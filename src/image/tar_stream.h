/*
 * tar_stream.h: a tar archive, compressed or not, read once from front to back.
 *
 * Decompression is a stage of its own, so that the very bytes that are parsed can be hashed.
 */
#pragma once

#include <archive.h>

#include "image/digest.h"

/* As a span's length, this means all that is left in the descriptor, which may be a pipe. */
#define UNTIL_END UINT64_MAX

struct tar_stream;

/* `uncompressed` may be NULL. It is given every byte that leaves the decompressor. */
int tar_stream_open(struct span input, struct digest *uncompressed, struct tar_stream **out,
                    struct err *e);
struct archive *tar_stream_archive(struct tar_stream *stream);
/* Whether the end marker came, or the input merely stopped. Call it after the last entry. */
bool tar_stream_saw_end(struct tar_stream *stream);
/* Reads whatever follows the last entry, which a decompressor's own checks need. */
int tar_stream_finish(struct tar_stream *stream, struct err *e);
void tar_stream_close(struct tar_stream *stream);
DEFINE_DROP(struct tar_stream *, tar_stream_close)

/* Turns libarchive's last error into ours, escaped since it may quote the archive. */
int archive_failure(struct archive *archive, struct err *e);
