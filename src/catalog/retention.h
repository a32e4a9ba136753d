/* retention.h: a new snapshot's lifetime, its place in its sandbox, and what it evicts. */
#pragma once

#include "service/service.h"

/*
 * Inserts the row, makes it the sandbox's current snapshot unless its method says otherwise, and
 * applies the sandbox's retention rule. The caller removes the records of `evicted` after the
 * commit. `lifetime` is LIFETIME_UNSET where the call gave none.
 */
int retention_add_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                           int64_t lifetime, struct rows *evicted, struct err *e);
