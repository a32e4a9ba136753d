/*
 * cache.h: chunks of remote objects, in one local file of bounded size.
 *
 * Trust:      none, as for the store: it holds sealed bytes, and their reader authenticates them.
 *             Chunks are filed by key, version and size, so a replaced object never meets old ones.
 * Durability: none. It starts empty, and a chunk that cannot be kept or read back is a miss.
 * Threads:    safe to share.
 */
#pragma once

#include "store/backend.h"

#define CACHE_FILE "chunks"
#define CACHE_CHUNK_BYTES 65536

struct cache;

/* A cache with room for less than a chunk keeps nothing. */
int cache_open(int dir_fd, uint64_t bytes, struct cache **out, struct err *e);
void cache_close(struct cache *cache);

/*
 * Reads the chunks that cover a range, fetching those that are missing in one read of `object`.
 * `*chunks` is the caller's to free, and the range begins `offset % CACHE_CHUNK_BYTES` into it.
 */
int cache_read(struct cache *cache, struct store_object *object, uint64_t offset, size_t length,
               uint8_t **chunks, struct err *e);

/* None of the object's chunks is served again, not even one that is being fetched just now. */
void cache_forget(struct cache *cache, const struct store_object *object);

/*
 * An object that is being written, kept so that the host that made a snapshot can restore it
 * without fetching it. Its chunks go by a random name until the commit gives it a version.
 */
struct cache_draft {
    uint64_t name[2], length;
    uint8_t chunk[CACHE_CHUNK_BYTES];
};

void cache_draft_start(struct cache_draft *draft);
void cache_draft_add(struct cache *cache, struct cache_draft *draft, const void *bytes,
                     size_t length);
/* Call it once `writer` has committed the same bytes. A draft that is never committed ages out. */
void cache_draft_commit(struct cache *cache, struct cache_draft *draft,
                        const struct store_writer *writer);
