/*
 * block_stream.h: every stored block of a tree, in order, fetched and checked by other threads.
 *
 * Unlike a block cache it need not guess what comes next, so it keeps its pace across the holes of
 * a sparse disk. It holds up to 128 MiB on a remote store, and up to 16 MiB on a local one.
 *
 * Threads: one user at a time.
 */
#pragma once

#include "snapshot/tree.h"

struct block_stream;

/* The tree and the reader must outlive it. */
int block_stream_open(struct tree *tree, struct pack_reader *packs, struct block_stream **out,
                      struct err *e);
/* Returns 1, or 0 after the last block. After a failure, only close it. */
int block_stream_next(struct block_stream *stream, uint64_t *block, uint8_t out[static BLOCK_BYTES],
                      struct err *e);
void block_stream_close(struct block_stream *stream);
DEFINE_DROP(struct block_stream *, block_stream_close)
