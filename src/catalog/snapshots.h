/*
 * snapshots.h: a project's catalogue of snapshots.
 *
 * Another project's snapshot is refused exactly as one that does not exist, and so is a drive's
 * state.
 */
#pragma once

#include "catalog/intent_marker.h"
#include "project/scope.h"
#include "service/service.h"
#include "snapshot/record.h"

#define err_unknown_snapshot(e, id) err_not_found(e, "this project has no snapshot %.64s", id)

/* Finds a snapshot in any status. An expired one reads as deleted. Refuses with -ENOENT. */
int snapshot_find(struct service *service, const char *project, const char *id,
                  struct snapshot_row *out, struct err *e);
/* The same, but one that is deleted, expired or failed is refused with -ESTALE. */
int snapshot_find_usable(struct service *service, const char *project, const char *id,
                         struct snapshot_row *out, struct err *e);
/* Finds a usable snapshot, and counts its lifetime from now. */
int snapshot_use(struct transaction *transaction, struct service *service, const char *project,
                 const char *id, struct snapshot_row *out, struct err *e);
/* Restarts the lifetime of a live fork's snapshot, since other forks may still start from it. */
int snapshot_prolong_temporary(struct db *db, const char *id, struct err *e);

/* Gives the other children of the snapshot's parent, newest first. */
int snapshot_siblings(struct service *service, const struct scope *scope,
                      const struct snapshot_row *snapshot, int64_t limit, struct rows *out,
                      struct err *e);
/* Moves `at` to its newest child or to its parent. Returns 0 if there is none. */
int snapshot_step(struct service *service, const struct scope *scope, struct snapshot_row *at,
                  bool to_child, struct err *e);

/* Makes the row read as deleted if it has expired by `now`, which is clock_earliest_ms(). */
void snapshot_apply_expiry(struct snapshot_row *snapshot, int64_t now);
/* While the clock is in doubt, the lifetime counts from the latest that it may be. */
void snapshot_set_lifetime(struct snapshot_row *snapshot, int64_t lifetime);

/* Marks the row, then removes the record from the store. Its blocks go at the next collection. */
int snapshot_delete(struct service *service, const char *project, const char *id,
                    struct snapshot_row *out, struct err *e);
/* The same for one that the store has lost, which goes even if it is an image or a drive's. */
int snapshot_delete_lost(struct service *service, const char *project, const char *id,
                         struct snapshot_row *out, struct err *e);

/* These two delete many snapshots. Call the second after the first one's commit. */
int snapshots_mark_deleted(struct transaction *transaction, struct rows *snapshots, struct err *e);
int snapshots_remove_records(struct service *service, const struct rows *snapshots, struct err *e);
/* Deletes every snapshot that an SQL condition selects, in which $1 is `value`. */
int snapshots_delete_where(struct service *service, const char *condition, struct db_value value,
                           struct err *e);

/* An SQL condition that holds for a snapshot that is no image, and that no sandbox starts from. */
#define SNAPSHOT_IS_UNUSED                                                                         \
    "pinned = 0 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE snapshot_id = snapshots.id)"

/*
 * Gives the record an id and the time, signs it and puts it in the store. The caller commits `out`
 * and then the marker.
 */
int snapshot_publish(struct service *service, struct snapshot_record *record,
                     enum snapshot_method method, struct intent_marker *marker,
                     struct snapshot_row *out, struct err *e);
/* Adds `cost` to what the project stores, or refuses if its quota has no room for that. */
int snapshots_charge(struct transaction *transaction, struct service *service,
                     struct snapshot_row *snapshot, int64_t cost, struct err *e);

/* The row of a snapshot that never expires. Takes `envelope`. */
void snapshot_row_from_record(struct snapshot_row *row, const struct snapshot_record *record,
                              enum snapshot_method method, char *envelope);
