/*
 * volume.h: a running disk: a read-only parent, and a stack of overlays above it.
 *
 * Writes go to the top overlay. A cut closes it and begins another; a store turns the closed ones
 * into a tree; a settle makes that tree the parent, and retires them. disk.h has the contract.
 *
 * An overlay says what its pages hold, never how they differ from the parent. So laying one over
 * a snapshot that already includes it changes nothing, and recovery need not know whether it does.
 *
 * Trust:   offsets and lengths are the guest's, and are checked. The bytes are never interpreted.
 * Threads: safe to share; one caller at a time cuts, stores and settles.
 */
#pragma once

#include "base/units.h"
#include "disk/disk.h"
#include "snapshot/block_cache.h"

/* The most that one write of a guest's can add to an overlay. */
#define VOLUME_MAX_WRITE (MIB + 4 * KIB)

/* The gauge may lie in memory that the daemon shares. struct disk_counters explains the counts. */
struct volume_gauge {
    _Atomic uint64_t bytes; /* in all overlays */
    _Atomic uint64_t limit;
    _Atomic uint64_t failed_changes, refused_changes, out_of_space;
    _Atomic uint64_t open_bytes, open_packs_stamp;
    _Atomic uint64_t failed_reads;
    _Atomic uint64_t tag; /* the bytes of the current one */
};

/* The stores, the directory, the gauge and the budget must outlive the volume. */
struct volume_spec {
    struct store *project_store, *image_store;
    const struct content_source *parent;
    struct pack_tag tag;
    enum writer writer;
    int overlay_dir_fd;
    struct volume_gauge *gauge;
    struct disk_budget *budget;
    int64_t overdraft; /* as in struct disk_spec */
    bool is_memory;    /* likewise */
};

struct volume;

/* Recovers its overlays. -EMEDIUMTYPE if a guest's kernel wrote one and `writer` is the host's. */
int volume_open(const struct volume_spec *spec, struct volume **out, struct err *e);
void volume_close(struct volume *volume);
DEFINE_DROP(struct volume *, volume_close)

/* The cache of its parent's blocks, which stays its own. */
struct block_cache *volume_cache(struct volume *volume);

uint64_t volume_size(const struct volume *volume);

/*
 * None of these needs any alignment. A range that leaves the disk is -EINVAL. A change fails with
 * OVER_QUOTA past the budget, -EFBIG past the gauge's limit, and -ENOSPC on a full filesystem; each
 * may be tried again.
 */
int volume_read(struct volume *volume, uint64_t offset, void *out, size_t length, struct err *e);
int volume_write(struct volume *volume, uint64_t offset, const void *bytes, size_t length,
                 struct err *e);
int volume_zero(struct volume *volume, uint64_t offset, uint64_t length, struct err *e);
int volume_flush(struct volume *volume, struct err *e);
/* Call it between writes: it starts what a flush would otherwise have to wait for. */
void volume_write_back(struct volume *volume);

int volume_cut(struct volume *volume, struct err *e);
int volume_store(struct volume *volume, struct disk_stored *out, struct err *e);
int volume_forget_packs(struct volume *volume, struct err *e);
int volume_settle(struct volume *volume, const char *snapshot, struct pack_tag next_tag,
                  struct err *e);
/* Removes the overlays that a settle retired. The next flush or store does so too. */
int volume_tidy(struct volume *volume, struct err *e);
/*
 * Call it before exiting while other threads run on. What was cut and not settled is
 * flushed, for another try; other writes that no flush has covered may be lost.
 */
int volume_shut_down(struct volume *volume, struct err *e);

enum urgency {
    AT_LEISURE, /* on one thread, only blocks that have gone quiet, and while little is wasted */
    CUT_IS_NEAR,
};

/*
 * Stores blocks of the top overlay now, so that the next snapshot need not. A cut interrupts it,
 * and so does the budget. Returns 1 if it found enough to be worth storing, else 0.
 */
int volume_store_ahead(struct volume *volume, enum urgency urgency, struct err *e);
/* Commits the pack that storing ahead has begun, so that the daemon can see and count it. */
int volume_commit_ahead(struct volume *volume, struct err *e);
/* How long a block must lie unchanged to count as quiet. */
#define VOLUME_QUIET_MS 500

/* Gives back the memory and threads of its caches. One caller at a time. */
void volume_rest(struct volume *volume);
