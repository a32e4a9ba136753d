/* rebuild.h: snapshots' rows, from their signed records. */
#pragma once

#include "service/service.h"
#include "snapshot/record.h"

/* Whether the row says what the record does. */
bool rebuild_row_matches(const struct snapshot_row *row, const struct snapshot_record *record,
                         const char *envelope);

/* Overwrites what the record knows. The status and the expiry stay, so a deleted one stays so. */
int rebuild_mend_row(struct service *service, const struct snapshot_record *record,
                     const char *envelope, struct err *e);

/*
 * Returns 1, or 0 if it has a row by now or its own session may be about to commit it. A drive's
 * state brings its drive back. If that has a writer, or a state that the store still holds, it
 * becomes a new drive instead.
 */
int rebuild_add_row(struct service *service, const struct snapshot_record *record,
                    const char *envelope, struct err *e);
