/* retention.h: what a new snapshot means for its sandbox: its lifetime, its place, and evictions.
 */
#pragma once

#include "service/service.h"

/*
 * In a transaction: inserts the row, makes it the sandbox's current snapshot unless its method says
 * otherwise, and applies `keepLastSnapshots`. The caller removes the records of `evicted` after the
 * commit. `lifetime` is NULL where the call gave none.
 */
int keeping_add(struct service *service, struct snapshot_row *snapshot, const int64_t *lifetime,
                struct rows *evicted, struct err *e);
