/*
 * collect.h: frees what no live snapshot and no disk needs.
 *
 * It marks every project before it removes anything, so one error while marking removes nothing.
 * Removing comes before rewriting, so it works on a full store. survey.h says why it is safe beside
 * snapshots in flight.
 */
#pragma once

#include "service/service.h"

struct collection {
    int64_t freed_bytes, stored_bytes;
    int64_t packs_removed, packs_rewritten, images_removed;
    int64_t unlisted_records; /* signed and kept, though they have no row: see fsck --rebuild */
};

int collect(struct service *service, struct collection *out, struct err *e);
