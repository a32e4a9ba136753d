/*
 * shared_blocks.h: checked, decoded blocks in shared memory, which one process fills and many read.
 *
 * A block is filed by its hash, so it never goes stale, and a reader finds only what its own tree
 * names. When there is no room, a new block replaces the oldest of a few.
 *
 * Trust:   readers believe the bytes. Only the maker's descriptor can write, and the file has no
 *          permissions with which a reader could open it anew.
 * Threads: any may read, beside one that adds or empties.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/scope.h"
#include "snapshot/format.h"

struct shared_blocks;

/* It takes memory only for the blocks that it holds, and no more than `bytes` for them. */
int shared_blocks_make(uint64_t bytes, struct shared_blocks **out, struct err *e);
/* These stay its own. */
int shared_blocks_reading_fd(const struct shared_blocks *blocks);
int shared_blocks_writing_fd(const struct shared_blocks *blocks);
/* `plain` must have been checked against `hash`. */
int shared_blocks_add(struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES],
                      const uint8_t plain[static BLOCK_BYTES], struct err *e);
uint64_t shared_blocks_bytes(const struct shared_blocks *blocks);
/* Gives its memory back, whoever still has it open. */
void shared_blocks_empty(struct shared_blocks *blocks);
/* The same for one whose maker has gone. */
void shared_blocks_empty_by_fd(int writing_fd);

/* Takes `reading_fd`. */
int shared_blocks_open(int reading_fd, struct shared_blocks **out, struct err *e);
void shared_blocks_close(struct shared_blocks *blocks);
DEFINE_DROP(struct shared_blocks *, shared_blocks_close)

bool shared_blocks_has(const struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES]);
/* Copies a part of a block. After false, `out` may hold anything. */
bool shared_blocks_read(const struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES],
                        size_t offset, void *out, size_t length);
/* Unmaps the pages of the index that this process has touched. */
void shared_blocks_rest(const struct shared_blocks *blocks);
