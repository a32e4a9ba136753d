/*
 * disks.h: disks' rows, and their overlays in the data directory.
 *
 * Durability: a row is committed before its directory is made, and its removal is committed before
 *             the directory goes. So a directory that no row names can always be removed.
 */
#pragma once

#include "service/service.h"

/* A set of a session's disks, by their roles. */
typedef unsigned disk_set;
#define DISK_BIT(role) (1u << (role))

/* Names a new disk after its session and role. */
void disk_draft(struct disk_row *out, const struct session_row *session, size_t role);
/* Whether an earlier session left it unsaved, so that it holds work even before a guest runs. */
bool disk_is_inherited(const struct disk_row *disk);
/* Whether a name under disks/ is one that a session's disk could have. */
bool disk_id_is_valid(const char *name);

/* Finds the session's root disk. Returns 1, or 0 with `out` cleared if the session holds none. */
int disk_find(struct db *db, const char *session_id, struct disk_row *out, struct err *e);
/* The same, for an unsaved disk on this host only. */
int disk_find_unsaved_here(struct service *service, const char *session_id, struct disk_row *out,
                           struct err *e);
int disks_of_session(struct db *db, const char *session_id, struct rows *out, struct err *e);
/* Those of one session follow one another. */
int disks_of_node(struct db *db, const char *node, struct rows *out, struct err *e);

/* Gives the row a new open tag for its packs. */
struct pack_tag disk_renew_tag(struct disk_row *disk);

/*
 * Ends the session's hold on its disks. Those in `kept` are marked as unsaved, with the size of
 * their overlays. The others' rows are deleted. After the commit, pass `released` to
 * disks_remove_overlays, which removes what those others leave.
 */
int disks_release(struct transaction *transaction, struct service *service, const char *session_id,
                  disk_set kept, struct rows *released, struct err *e);
/* These only delete rows: all of a session's, or one. */
int disks_drop(struct transaction *transaction, const char *session_id, struct err *e);
int disk_drop(struct transaction *transaction, const char *id, struct err *e);
void disks_remove_overlays(struct service *service, const struct rows *released);

/* What the overlays in disks/<folder> take on the host's disk. */
int64_t overlays_measure(struct service *service, const char *folder);
void overlays_remove(struct service *service, const char *folder);
