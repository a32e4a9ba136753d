/*
 * disk.h: the daemon's handle on one disk server.
 *
 * The server is a confined process that shows a sandbox's disk as one FUSE file: a read-only
 * parent plus overlays of what was written. It sees every write, so it knows what changed without
 * asking the guest, to whose agent it has no link. It exits when the daemon does.
 *
 * A snapshot is:  disk_expect_cut, (flush or freeze), disk_cut, (thaw), disk_store,
 *                 (commit the record), disk_settle.
 * If any step fails nothing is lost: the next cut and store cover everything since the last settle.
 *
 * Durability: a guest's flush is answered only once its writes would survive power loss.
 * Threads:    one snapshot at a time; the functions after disk_settle may be called at any moment.
 */
#pragma once

#include <sys/types.h>

#include "snapshot/content.h"

struct disk_spec {
    int program_fd; /* firsthand-disk */
    struct store *store;
    const struct content_source *parent; /* its project is always filled in */
    struct pack_tag tag;
    enum writer writer;
    /* This disk's own directory. Overlays found there are taken up again: that is recovery. */
    int overlay_dir_fd;
    uint64_t overlay_limit; /* in bytes; past it, the guest's writes fail */
    bool no_store_ahead;    /* no snapshot is likely, so store nothing before one is asked for */
    /* A mounted /dev/fuse connection whose root is a directory. With -1 it can only store. */
    int fuse_fd;
};

struct disk;

/*
 * The descriptors stay the caller's. Refuses with -EMEDIUMTYPE to serve the host's kernel an
 * overlay that a guest's kernel wrote.
 */
int disk_start(const struct disk_spec *spec, struct disk **out, struct err *e);
/* Ends the server. The overlays stay. */
void disk_stop(struct disk *disk);
DEFINE_DROP(struct disk *, disk_stop)

/* A hint that a flush and a cut follow, so that storing can overlap the flush. */
void disk_expect_cut(struct disk *disk);
/* Fixes the snapshot's content as of now. Later writes go to a new overlay. Quick. */
int disk_cut(struct disk *disk, struct err *e);

struct disk_stored {
    struct tree_root root;
    enum writer writer;  /* guest-kernel if the spec or any recovered overlay says so */
    uint64_t pack_bytes; /* written under the current tag */
};

/* Makes everything up to the cut durable in the store, in packs that carry the current tag. */
int disk_store(struct disk *disk, struct disk_stored *out, struct err *e);
/*
 * The stored root is now committed as `snapshot`, and becomes the parent. No pack of the old tag
 * that the snapshot does not use may be relied on afterwards; new ones carry `next_tag`.
 */
int disk_settle(struct disk *disk, const char *snapshot, struct pack_tag next_tag, struct err *e);

/* The server's process, for counting it with its sandbox. The descriptor stays the disk's. */
pid_t disk_server_pid(struct disk *disk);
int disk_server_pidfd(struct disk *disk);

bool disk_is_alive(struct disk *disk);
/* How many of the guest's writes and flushes have failed. */
uint64_t disk_failed_changes(struct disk *disk);
uint64_t disk_overlay_bytes(struct disk *disk);
void disk_set_overlay_limit(struct disk *disk, uint64_t bytes);
