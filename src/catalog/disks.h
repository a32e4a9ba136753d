/*
 * disks.h: disks' rows, and their overlays in the data directory.
 *
 * Durability: a row is committed before its directory is made, and its removal is committed before
 *             the directory goes. So a directory that no row names can always be removed.
 */
#pragma once

#include "service/service.h"

/* Finds the session's root disk. Returns 1, or 0 with `out` cleared if the session holds none. */
int disk_find(struct db *db, const char *session_id, struct disk_row *out, struct err *e);
/* The same, for an unsaved disk on this host only. */
int disk_find_unsaved_here(struct service *service, const char *session_id, struct disk_row *out,
                           struct err *e);
int disks_of_node(struct db *db, const char *node, struct rows *out, struct err *e);

/* Gives the row a new open tag for its packs. */
struct pack_tag disk_renew_tag(struct disk_row *disk);

/* Marks the session's disks as unsaved, with the size of their overlays. */
int disks_leave_unsaved(struct transaction *transaction, struct service *service,
                        const char *session_id, struct err *e);
/*
 * Deletes the rows of the session's disks, and gives them in `dropped`, if that is not NULL. After
 * the commit, pass them to disks_remove_overlays.
 */
int disks_drop(struct transaction *transaction, const char *session_id, struct rows *dropped,
               struct err *e);
void disks_remove_overlays(struct service *service, const struct rows *dropped);

/* What the overlays in disks/<folder> take on the host's disk. */
int64_t overlays_measure(struct service *service, const char *folder);
void overlays_remove(struct service *service, const char *folder);
