/*
 * block_cache.h: a tree's blocks, decoded and checked, with other threads reading ahead.
 *
 * The more of the blocks just before a new one have been used, the further it reads past it. That
 * follows a sequential read, several at once, and a walk over files that lie near one another.
 *
 * Threads: safe to share.
 */
#pragma once

#include "snapshot/first_blocks.h"
#include "snapshot/missed_blocks.h"
#include "snapshot/shared_blocks.h"
#include "snapshot/tree.h"

struct block_cache;

enum read_ahead { NO_READ_AHEAD, READ_AHEAD };

/* The tree and the reader must outlive it. */
int block_cache_open(struct tree *tree, struct pack_reader *packs, struct block_cache **out,
                     struct err *e);
void block_cache_close(struct block_cache *cache);
DEFINE_DROP(struct block_cache *, block_cache_close)

struct block_sharing {
    struct shared_blocks *image, *project;
    struct missed_blocks *missed;
};

/* Has it look there first, and list what is not there. Call it before the first read. */
void block_cache_share(struct block_cache *cache, const struct block_sharing *sharing);

/* Has it list the first blocks that are read. Call it before the first read. */
void block_cache_list_uses(struct block_cache *cache, struct block_list *used);
/* Fetches these blocks side by side, beside any reads. A failure only ends it early. */
void block_cache_prefetch(struct block_cache *cache, const struct block_list *list);

/* Reads any range within the disk. */
int block_cache_read(struct block_cache *cache, uint64_t offset, void *out, size_t length,
                     enum read_ahead ahead, struct err *e);

/* Ends its threads and gives back its memory, until the next read. One caller at a time. */
void block_cache_rest(struct block_cache *cache);
