/*
 * block_map.h: what an overlay knows about each block: which of its pages were written, and
 * whether the block has been stored since.
 *
 * Memory grows with what was written, not with the disk.
 *
 * Threads: safe to share.
 */
#pragma once

#include "base/buf.h"
#include "snapshot/tree.h"

#define PAGE_BYTES 4096
#define BLOCK_PAGES (BLOCK_BYTES / PAGE_BYTES)

/* On disk the map is a 16-bit mask of pages for each block, and is written in whole sectors. */
#define MAP_SECTOR_BLOCKS 256

struct map_sector {
    uint64_t number;
    uint16_t masks[MAP_SECTOR_BLOCKS]; /* little-endian */
};

struct block_map;

int block_map_new(uint64_t blocks, struct block_map **out, struct err *e);
void block_map_free(struct block_map *map);
DEFINE_DROP(struct block_map *, block_map_free)

enum page_change {
    PAGES_WRITTEN,
    PAGES_ZEROED,
    PAGES_DISTURBED, /* a change failed part-way, so they may differ from what was stored */
};

/* Call it before changing a range, so that recording the change cannot fail. */
int block_map_reserve(struct block_map *map, uint64_t offset, uint64_t length, struct err *e);
/* Records the change for every page that the range touches. */
void block_map_record(struct block_map *map, uint64_t offset, uint64_t length,
                      enum page_change change);

/* Returns the length of the range's first run of mapped or of unmapped pages, and says which. */
uint64_t block_map_run(struct block_map *map, uint64_t offset, uint64_t length, bool *mapped);
/* Returns the first block from `block` on that has a mapped page, or `end` if none is before it. */
uint64_t block_map_next(struct block_map *map, uint64_t block, uint64_t end);

/* These return the bytes of the pages that hold data, and the bytes that a write would add. */
uint64_t block_map_bytes(struct block_map *map);
uint64_t block_map_growth(struct block_map *map, uint64_t offset, uint64_t length);

/* Appends a struct map_sector for each that has changed since the last call. */
int block_map_take_changes(struct block_map *map, struct buf *out, struct err *e);
int block_map_load(struct block_map *map, const struct map_sector *sector, struct err *e);

/* A block as it was at one moment. */
struct block_version {
    uint32_t block, version;
};

/*
 * Appends a struct block_version for each block that is not stored, and has not changed for
 * `quiet_ms`; or, if all its pages hold data, for `quiet_ms_if_full`.
 */
int block_map_list_unstored(struct block_map *map, uint32_t quiet_ms, uint32_t quiet_ms_if_full,
                            struct buf *out, struct err *e);
/* Notes where that version went. It counts as stored only until the block changes again. */
void block_map_set_stored(struct block_map *map, struct block_version block, const struct ref *ref);
/* Returns false if the block is not stored. */
bool block_map_stored(struct block_map *map, uint64_t block, struct ref *out);
/* Forgets what was stored in packs that `writer` has not committed. */
void block_map_forget_lost(struct block_map *map, const struct pack_writer *writer);
/* How many blocks were stored in vain, because they changed afterwards. */
uint64_t block_map_wasted(struct block_map *map);
