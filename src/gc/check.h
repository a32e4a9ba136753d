/*
 * check.h: fsck. Reads every record, pack index and needed block, and says what is damaged.
 *
 * It goes by rows and signed records alone. What lies inside a disk is hashed and never read as
 * anything, so a record that a tenant has copied into a sandbox is just more bytes.
 */
#pragma once

#include "service/service.h"

struct check_options {
    bool rebuild, drop_missing;
};

/*
 * With `rebuild`, a whole snapshot whose signed record has no row, or a wrong one, gets its row
 * back. A new row is marked as recovered, and no sandbox is pointed at it. With
 * `drop_missing`, a snapshot whose record the store does not hold is marked as deleted.
 *
 * `out` is {"clean", "checked": {counts}, "findings": [...], "notes": [...], "recovered": [ids]},
 * and each finding or note is {"owner", "ownerName", "object", "problem"}.
 */
int check_everything(struct service *service, struct check_options options, json_t **out,
                     struct err *e);
