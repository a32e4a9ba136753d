/*
 * disk_storing.h: has a disk server store its closed overlays, within the stored quota. The cost is
 * measured in the store, and not taken from the server.
 *
 * Threads: for whoever is making the disk's snapshot.
 */
#pragma once

#include "catalog/disk_servers.h"
#include "project/quota.h"

struct stored_tree {
    struct tree_root root;
    enum writer writer;
    int64_t cost; /* what its new packs count for in the quota */
};

/* Refuses with -EDQUOT if the quota has no room. -EBADMSG says that the tree is not whole. */
int disk_storing_run(struct disk_server *server, const struct content_source *parent,
                     struct stored_tree *out, struct err *e);

/* The refusal for a quota of the server's project that has no room. */
int disk_storing_refuse(const struct disk_server *server, enum quota quota, struct err *e);

/* A failure of these two only leaves packs for a later try or for collection, and is logged. */

/* Has the server forget its packs, and removes them, after a run that will not be committed. */
void disk_storing_start_over(struct disk_server *server);
/* Removes the server's open packs. Call it once the server has ended. */
void disk_storing_remove_packs(struct disk_server *server);
