/*
 * protocol.h: what the daemon and a disk server say to each other.
 *
 * Both are on one machine, so messages are plain structures, and a change to them or to the shared
 * memory raises DISK_VERSION. The daemon sends a setup and then requests; the server replies to
 * each, except to DISK_EXPECT_CUT.
 */
#pragma once

#include "base/protocol_version.h"
#include "disk/volume.h"

/* The descriptors that a server starts with. */
enum {
    DISK_FD_CONTROL = 3,
    DISK_FD_GAUGE, /* shared memory that holds a struct volume_gauge */
    DISK_FD_OVERLAYS,
    DISK_FD_PROJECT_PACKS,
    DISK_FD_IMAGE_PACKS,
    DISK_FD_FUSE,
    DISK_FD_BUDGET,      /* shared memory that holds a struct disk_budget */
    DISK_FD_IMAGE_CACHE, /* this and the next two are there with `has_caches` */
    DISK_FD_PROJECT_CACHE,
    DISK_FD_MISSED,
    DISK_FD_FIRST_BLOCKS, /* with `prefetches` */
    DISK_FD_COUNT,
};

struct disk_setup {
    uint32_t version;
    struct content_source parent;
    struct pack_tag tag;
    enum writer writer;
    bool serve, store_ahead, is_memory, has_caches, prefetches;
    int64_t overdraft, full_wait_ms;
};

struct disk_request {
    enum {
        DISK_EXPECT_CUT,
        DISK_CUT,
        DISK_STORE,
        DISK_SETTLE,
        DISK_FORGET_PACKS,
        DISK_COPY_WRITTEN, /* brings the descriptors of a struct memory_copy, in order */
        DISK_COPY_DUMPED,  /* the same, with `dump` in place of `page_map` */
        DISK_COPY_REST,    /* brings `state`, then `file` and `written_before` if it has them */
    } kind;
    uint32_t
        number; /* the reply repeats it, so a daemon can tell one that was for the last daemon */
    uint64_t address, memory_bytes;
    bool has_file, has_written_before, parent_is_empty;
    char snapshot[ID_SIZE];
    struct pack_tag next_tag;
};

struct disk_reply {
    uint32_t number;
    int code;
    char text[sizeof((struct err){0}).text];
    struct disk_stored stored;
};
