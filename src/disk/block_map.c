#include "disk/block_map.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define ALL_PAGES UINT16_MAX
_Static_assert(BLOCK_PAGES == 16, "a mask has one bit for each page");

struct block {
    uint16_t mapped; /* pages that are read from this overlay */
    uint16_t held;   /* those of them that hold data, and not a hole */
    uint32_t version;
    uint32_t changed_at; /* the steady clock's low bits */
    bool stored;
    struct ref ref;
};

struct sector {
    bool changed;      /* a mask differs from the one on disk */
    bool has_unstored; /* may be true in error, never false */
    struct block blocks[MAP_SECTOR_BLOCKS];
};

struct block_map {
    pthread_mutex_t lock;
    uint64_t held_pages, wasted;
    uint64_t block_count, sector_count;
    struct sector *sectors[];
};

int block_map_new(uint64_t blocks, struct block_map **out, struct err *e)
{
    uint64_t sectors = howmany(blocks, MAP_SECTOR_BLOCKS);
    struct block_map *map = calloc(1, sizeof *map + sectors * sizeof *map->sectors);
    if (!map)
        return err_no_memory(e);
    pthread_mutex_init(&map->lock, NULL);
    map->block_count = blocks;
    map->sector_count = sectors;
    *out = map;
    return 0;
}

void block_map_free(struct block_map *map)
{
    for (uint64_t i = 0; i < map->sector_count; i++)
        free(map->sectors[i]);
    free(map);
}

static struct sector *sector_of(const struct block_map *map, uint64_t block)
{
    return map->sectors[block / MAP_SECTOR_BLOCKS];
}

static const struct block *peek(const struct block_map *map, uint64_t block)
{
    static const struct block untouched;
    const struct sector *sector = sector_of(map, block);
    return sector ? &sector->blocks[block % MAP_SECTOR_BLOCKS] : &untouched;
}

/* Returns the mask of the block's pages that a range touches, which must be one at least. */
static uint16_t pages_touched(uint64_t block, uint64_t offset, uint64_t length)
{
    uint64_t start = block * BLOCK_BYTES;
    uint64_t first = (MAX(offset, start) - start) / PAGE_BYTES;
    uint64_t end = howmany(MIN(offset + length - start, BLOCK_BYTES), PAGE_BYTES);
    return (uint16_t)((1U << end) - (1U << first));
}

static uint64_t count_pages(unsigned mask)
{
    return (uint64_t)__builtin_popcount(mask);
}

int block_map_reserve(struct block_map *map, uint64_t offset, uint64_t length, struct err *e)
{
    const uint64_t span = (uint64_t)MAP_SECTOR_BLOCKS * BLOCK_BYTES;
    LOCKED(&map->lock);
    for (uint64_t i = offset / span; i * span < offset + length; i++)
        if (!map->sectors[i] && !(map->sectors[i] = calloc(1, sizeof(struct sector))))
            return err_no_memory(e);
    return 0;
}

static void change_block(struct block_map *map, uint64_t number, uint16_t pages,
                         enum page_change change)
{
    struct sector *sector = sector_of(map, number);
    struct block *block = &sector->blocks[number % MAP_SECTOR_BLOCKS];
    if (change != PAGES_DISTURBED) {
        sector->changed |= (pages & ~block->mapped) != 0;
        block->mapped |= pages;
        map->held_pages -= count_pages(block->held);
        block->held = change == PAGES_WRITTEN ? block->held | pages : block->held & ~pages;
        map->held_pages += count_pages(block->held);
    }
    map->wasted += block->stored && block->ref.locator.origin != ORIGIN_ZERO;
    block->version++;
    block->changed_at = (uint32_t)clock_steady_ms();
    /* A block of zeroes counts as stored, since its ref alone describes it. */
    block->stored = change == PAGES_ZEROED && block->mapped == ALL_PAGES && block->held == 0;
    block->ref = (struct ref){0};
    sector->has_unstored = true;
}

void block_map_record(struct block_map *map, uint64_t offset, uint64_t length,
                      enum page_change change)
{
    LOCKED(&map->lock);
    for (uint64_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + length; block++)
        change_block(map, block, pages_touched(block, offset, length), change);
}

static bool page_is_mapped(const struct block_map *map, uint64_t page)
{
    return peek(map, page / BLOCK_PAGES)->mapped >> page % BLOCK_PAGES & 1;
}

uint64_t block_map_run(struct block_map *map, uint64_t offset, uint64_t length, bool *mapped)
{
    LOCKED(&map->lock);
    uint64_t page = offset / PAGE_BYTES;
    *mapped = page_is_mapped(map, page);
    while (page * PAGE_BYTES < offset + length && page_is_mapped(map, page) == *mapped)
        page++;
    return MIN(length, page * PAGE_BYTES - offset);
}

uint64_t block_map_next(struct block_map *map, uint64_t block, uint64_t end)
{
    LOCKED(&map->lock);
    while (block < end && !peek(map, block)->mapped)
        block += sector_of(map, block) ? 1 : MAP_SECTOR_BLOCKS - block % MAP_SECTOR_BLOCKS;
    return MIN(block, end);
}

uint64_t block_map_bytes(struct block_map *map)
{
    LOCKED(&map->lock);
    return map->held_pages * PAGE_BYTES;
}

uint64_t block_map_growth(struct block_map *map, uint64_t offset, uint64_t length)
{
    LOCKED(&map->lock);
    uint64_t pages = 0;
    for (uint64_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + length; block++)
        pages += count_pages(pages_touched(block, offset, length) & ~peek(map, block)->held);
    return pages * PAGE_BYTES;
}

int block_map_take_changes(struct block_map *map, struct buf *out, struct err *e)
{
    LOCKED(&map->lock);
    for (uint64_t i = 0; i < map->sector_count; i++) {
        struct sector *sector = map->sectors[i];
        if (!sector || !sector->changed)
            continue;
        struct map_sector copy = {.number = i};
        for (size_t k = 0; k < MAP_SECTOR_BLOCKS; k++)
            copy.masks[k] = htole16(sector->blocks[k].mapped);
        buf_add(out, &copy, sizeof copy);
        sector->changed = false;
    }
    return buf_check(out, e);
}

int block_map_load(struct block_map *map, const struct map_sector *sector, struct err *e)
{
    for (size_t k = 0; k < MAP_SECTOR_BLOCKS; k++) {
        uint64_t block = sector->number * MAP_SECTOR_BLOCKS + k;
        if (sector->masks[k] == 0)
            continue;
        if (block >= map->block_count)
            return err_set(e, -EBADMSG, "its map reaches past the end of the disk");
        if (block_map_reserve(map, block * BLOCK_BYTES, BLOCK_BYTES, e) < 0)
            return err_code(e);
        LOCKED(&map->lock);
        change_block(map, block, le16toh(sector->masks[k]), PAGES_WRITTEN);
        sector_of(map, block)->changed = false;
    }
    return 0;
}

int block_map_list_unstored(struct block_map *map, uint32_t quiet_ms, uint32_t quiet_ms_if_full,
                            struct buf *out, struct err *e)
{
    LOCKED(&map->lock);
    uint32_t now = (uint32_t)clock_steady_ms();
    for (uint32_t i = 0; i < map->sector_count; i++) {
        struct sector *sector = map->sectors[i];
        if (!sector || !sector->has_unstored)
            continue;
        sector->has_unstored = false;
        for (uint32_t k = 0; k < MAP_SECTOR_BLOCKS; k++) {
            const struct block *block = &sector->blocks[k];
            struct block_version found = {i * MAP_SECTOR_BLOCKS + k, block->version};
            if (!block->mapped || block->stored)
                continue;
            sector->has_unstored = true;
            if (now - block->changed_at >= (block->held == ALL_PAGES ? quiet_ms_if_full : quiet_ms))
                buf_add(out, &found, sizeof found);
        }
    }
    return buf_check(out, e);
}

void block_map_set_stored(struct block_map *map, struct block_version block, const struct ref *ref)
{
    LOCKED(&map->lock);
    struct block *now = &sector_of(map, block.block)->blocks[block.block % MAP_SECTOR_BLOCKS];
    if (now->version != block.version) {
        map->wasted++;
        return;
    }
    now->stored = true;
    now->ref = *ref;
}

bool block_map_stored(struct block_map *map, uint64_t block, struct ref *out)
{
    LOCKED(&map->lock);
    *out = peek(map, block)->ref;
    return peek(map, block)->stored;
}

void block_map_forget_lost(struct block_map *map, const struct pack_writer *writer)
{
    LOCKED(&map->lock);
    for (uint64_t i = 0; i < map->sector_count; i++) {
        struct sector *sector = map->sectors[i];
        for (size_t k = 0; sector && k < MAP_SECTOR_BLOCKS; k++) {
            struct block *block = &sector->blocks[k];
            if (!block->stored || block->ref.locator.origin == ORIGIN_ZERO ||
                pack_writer_has_committed(writer, &block->ref.locator.pack))
                continue;
            block->stored = false;
            sector->has_unstored = true;
        }
    }
}

uint64_t block_map_wasted(struct block_map *map)
{
    LOCKED(&map->lock);
    return map->wasted;
}
