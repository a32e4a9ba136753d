/*
 * memory_capture.h: a running VM's memory on its way into a snapshot.
 *
 * Each capture has a disk server of its own, whose volume lies over the last memory that the store
 * is known to keep for the session. Its overlays count against the project's quota, and go with it.
 *
 * A capture is:  memory_capture_begin, (pause), memory_capture_copy, (cut the disk, go on),
 *                memory_capture_store, (commit the disk's snapshot), memory_capture_end.
 *
 * Trust:      as for a disk: the daemon checks the new tree, and measures its size in the store.
 * Durability: its packs are under a tag that is open with the disk's, until the one record commits.
 */
#pragma once

#include "catalog/memory_file.h"
#include "catalog/memory_state.h"
#include "catalog/working_disk.h"

/* What the host knows of how a session's memory relates to snapshots. */
struct working_memory {
    struct memory_file *_Atomic file; /* what it was restored from, or NULL */
    /* Its latest snapshot of processes, and the list of the pages that it had written by then. */
    char last_snapshot[ID_SIZE];
    struct tree_root last_root;
    int last_written;
};

#define NO_WORKING_MEMORY ((struct working_memory){.last_written = -1})

/* Call it once the machine has ended. */
void working_memory_close(struct working_memory *memory);

/* It starts as NO_MEMORY_CAPTURE. */
struct memory_capture {
    struct working_memory *memory;
    struct working_disk *disk;
    struct machine *machine;
    struct disk_server *server;
    struct content_source parent;
    struct machine_memory source;
    struct memory_copy copy;
    struct tree_root stored;
    bool is_committed;
};

#define NO_MEMORY_CAPTURE ((struct memory_capture){.source = NO_MACHINE_MEMORY, .copy.written = -1})

/* `disk` is the session's root. */
int memory_capture_begin(struct memory_capture *capture, struct working_memory *memory,
                         struct working_disk *disk, struct machine *machine, int64_t memory_mb,
                         struct err *e);
int memory_capture_copy(struct memory_capture *capture, struct err *e);
/* Fills in the root and the cost of the memory in `out`. */
int memory_capture_store(struct memory_capture *capture, const struct memory_state *state,
                         struct capture *out, struct err *e);
/* Says that the memory is now that of `snapshot`, so that the next capture can lie over it. */
void memory_capture_commit(struct memory_capture *capture, const char *snapshot);
/* Ends the server, and removes its overlays and whatever it stored for no snapshot. */
void memory_capture_end(struct memory_capture *capture);
