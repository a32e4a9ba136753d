/*
 * fold_ids.h: gives an image's user and group ids above 65,535 lower ones, which a container has.
 *
 * Owners, ACLs, the accounts' files and the default user all change alike, so whoever had access
 * to a file still has it.
 */
#pragma once

#include "base/json.h"
#include "image/rootfs.h"

struct folded_ids {
    size_t count;     /* of the places in which an id has changed */
    uint32_t example; /* the first such id */
};

/* Fails if two accounts would end up with one id. */
int rootfs_fold_ids(struct rootfs *fs, json_t *config, struct folded_ids *out, struct err *e);
