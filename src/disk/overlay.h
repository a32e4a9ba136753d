/*
 * overlay.h: one sparse file with what a guest wrote between two cuts: header, map, data.
 *
 * Durability: a new overlay is a draft, which recovery throws away. Its first sync names it, with
 *             the header already durable. Later syncs write the map only after the data that it
 *             points to.
 * Threads:    one change at a time and one sync at a time; they may overlap each other and reads.
 */
#pragma once

#include <stdatomic.h>

#include "disk/block_map.h"

#define OVERLAY_HEADER_BYTES 136

struct overlay_header {
    char project[ID_SIZE];
    char parent[ID_SIZE]; /* at its creation; older overlays may have been stored since */
    enum writer writer;
    uint64_t disk_size;
};

int overlay_header_parse(const void *bytes, size_t length, struct overlay_header *out,
                         struct err *e);

struct overlay {
    struct overlay *older;
    struct overlay_header header;
    uint64_t number;
    struct block_map *map;

    int dir_fd, fd;
    bool named;
    int sync_failure;
    struct buf unwritten; /* of struct map_sector: changes that the file does not have yet */
    atomic_bool dirty;
    _Atomic uint64_t bytes_since_write_back;
};

/* The directory's descriptor must outlive an overlay. */
int overlay_create(int dir_fd, uint64_t number, const struct overlay_header *header,
                   struct overlay **out, struct err *e);
/* Opens those in the directory as a list, newest first, and removes drafts. */
int overlay_recover(int dir_fd, struct overlay **newest, struct err *e);
/* Closes the overlay and all older ones. */
void overlay_close(struct overlay *overlay);
DEFINE_DROP(struct overlay *, overlay_close)
/* Removes the overlay's file, durably. */
int overlay_unlink(struct overlay *overlay, struct err *e);

/* Reads mapped pages only. */
int overlay_read(struct overlay *overlay, uint64_t offset, void *out, size_t length, struct err *e);
/* A page that is written in part must be mapped already. */
int overlay_write(struct overlay *overlay, uint64_t offset, const void *bytes, size_t length,
                  struct err *e);
/* Zeroes whole pages only. */
int overlay_zero(struct overlay *overlay, uint64_t offset, uint64_t length, struct err *e);

/* Starts writing to the device if much is waiting, so that a sync has little left to do. */
void overlay_write_back(struct overlay *overlay);
/* After a failure every later sync fails too, unless only the header or the map found no room. */
int overlay_sync(struct overlay *overlay, struct err *e);
