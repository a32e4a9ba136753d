/*
 * disk.h: the daemon's handle on one disk server.
 *
 * The server is a confined process that shows a sandbox's disk as one FUSE file: a read-only
 * parent plus overlays of what was written. It sees every write, so it knows what changed without
 * asking the guest, to whose agent it has no link. It exits when the daemon does, unless its
 * descriptors were lent to a supervisor.
 *
 * A snapshot is:  disk_expect_cut, (flush or freeze), disk_cut, (thaw), disk_store,
 *                 (commit the record), disk_settle.
 * If any step fails nothing is lost: the next cut and store cover everything since the last settle.
 *
 * Trust:      a guest drives the server, and may have taken it over. A failure's code is one of a
 *             few, and its text is for the operator alone. Every call has a deadline that nothing
 *             the server says can move, and a server that misses it is killed.
 * Durability: a guest's flush returns only once its writes would survive power loss.
 * Threads:    one snapshot at a time. The functions after disk_settle never block, and may be
 *             called at any moment.
 */
#pragma once

#include <sys/types.h>

#include "base/message.h"
#include "disk/budget.h"
#include "snapshot/content.h"

/* The first two are of shared_blocks.h, and the last holds a struct missed_blocks. */
struct disk_caches {
    bool are_given;
    int image_fd, project_fd, missed_fd;
};

struct disk_spec {
    int program_fd; /* firsthand-disk */
    struct store *store;
    const struct content_source *parent; /* its project is always filled in */
    struct pack_tag tag;
    enum writer writer;
    /* This disk's own directory. Overlays found there are taken up again: that is recovery. */
    int overlay_dir_fd;
    uint64_t overlay_limit; /* for this disk alone, in bytes; past it, the guest's writes fail */
    bool no_store_ahead;    /* no snapshot is likely, so store nothing before one is asked for */
    /* A mounted /dev/fuse connection whose root is a directory. With -1 it can only store. */
    int fuse_fd;
    const struct shared_budget *budget; /* its project's */
    /* How far its first MiB of writes may overdraw the budget, so that the disk still mounts. */
    int64_t overdraft;
    /* It holds a VM's memory. If it is served, then as a read-only file that the host caches. */
    bool is_memory;
    struct disk_caches caches;
    bool prefetches;
    int first_blocks_fd; /* with that, of a struct first_blocks */
};

struct disk;

/*
 * The descriptors stay the caller's. Refuses with -EMEDIUMTYPE to serve or store as the host
 * kernel's an overlay that a guest's kernel wrote.
 */
int disk_start(const struct disk_spec *spec, struct disk **out, struct err *e);
/* Ends the server and waits for it. Only disk_read_counters and disk_stop may follow. */
void disk_end(struct disk *disk);
/* Ends the server and frees the handle. The overlays stay. */
void disk_stop(struct disk *disk);
DEFINE_DROP(struct disk *, disk_stop)

/* Hints that a flush and a cut follow, so that storing can overlap the flush. */
void disk_expect_cut(struct disk *disk);
/* A cut quickly fixes the snapshot's content as of now. Later writes go to a new overlay. */
int disk_cut(struct disk *disk, struct err *e);

struct disk_stored {
    struct tree_root root; /* untrusted until open_packs_accept has checked it */
    enum writer writer;    /* the spec's, whatever the server says */
    uint64_t pack_bytes;   /* untrusted, and not used by the daemon */
};

/*
 * Makes everything up to the cut durable in the store, in packs that carry the current tag. The
 * deadline grows with `overlay_bytes`. OVER_QUOTA says that the budget had no room for it.
 */
int disk_store(struct disk *disk, uint64_t overlay_bytes, struct disk_stored *out, struct err *e);
/* Makes the server stop relying on any pack of the current tag. Call it after a store. */
int disk_forget_packs(struct disk *disk, struct err *e);
/*
 * The stored root is now committed as `snapshot`, and becomes the parent. No pack of the old tag
 * that the snapshot does not use may be relied on afterwards; new ones carry `next_tag`.
 */
int disk_settle(struct disk *disk, const char *snapshot, struct pack_tag next_tag, struct err *e);

/*
 * A VM's memory is copied into a volume in two steps, and only the first needs the VM to be paused.
 * The descriptors stay the caller's. A list of pages has a bit for each, and only servers read it.
 */
struct memory_copy {
    int page_map, dump, pages; /* as in struct machine_memory, like `address` and `file` */
    int written; /* an empty file, which gets the list of the pages that the VM has written */
    uint64_t address, memory_bytes;

    int state; /* a file whose content goes after the memory */
    int file;
    /* The parent is what `file` holds, but for these pages. -1 for none. */
    int written_before;
    bool parent_is_empty; /* or it is all zeros, and has nothing of `file` yet */
};

int disk_copy_written(struct disk *disk, const struct memory_copy *copy, struct err *e);
int disk_copy_rest(struct disk *disk, const struct memory_copy *copy, struct err *e);

/* What the next daemon needs to go on with a running server, besides its descriptors. */
struct disk_loan {
    pid_t pid;
    enum writer writer;
    uint64_t size;
    char project[ID_SIZE], image[ID_SIZE];
};

/* The first of a loan's descriptors is its project's budget. They all stay their owners'. */
struct message_fds disk_lend(const struct disk *disk, struct disk_loan *out);
/* Takes the descriptors, but for the budget's. After a failure too, `out` may need disk_stop. */
int disk_take_over(const struct disk_loan *loan, struct message_fds *fds, struct store *store,
                   const struct shared_budget *budget, struct disk **out, struct err *e);
/* Whether the server says that its new packs carry this tag, and so that it has settled. */
bool disk_has_tag(struct disk *disk, struct pack_tag tag);

/* Returns the server's pid, so that its usage can be counted with its sandbox. */
pid_t disk_server_pid(struct disk *disk);

bool disk_is_alive(struct disk *disk);
/* Kills the server, which fails all that waits for the disk. The log says "because it" `why`. */
void disk_kill(struct disk *disk, const char *why);
/* The disk's content is no longer wanted, so disk_supervise gives the server only a few seconds. */
void disk_abandon(struct disk *disk);
/*
 * Call it about once a second. The kernel waits for a disk with no timeout, so this kills a server
 * that a signal has left stopped, or that has outlived disk_abandon.
 */
void disk_supervise(struct disk *disk);

/* The server reports these itself, so they may only fail its session or hold back its project. */
struct disk_counters {
    uint64_t failed_changes;   /* writes and flushes that the host failed */
    uint64_t refused_changes;  /* those that the project's quota had no room for */
    bool out_of_space;         /* it has given up waiting for room in the data directory */
    uint64_t open_bytes;       /* in the packs and drafts of the current tag */
    uint64_t open_packs_stamp; /* changes when those packs do */
    uint64_t failed_reads;
};

struct disk_counters disk_read_counters(struct disk *disk);
