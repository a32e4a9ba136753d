/*
 * mirror.h: makes one store hold what another does, in a way that can be interrupted and run again.
 *
 * Objects are immutable but for collection, which only shrinks them. So one that the target already
 * has, with the same size, is the same object.
 */
#pragma once

#include "base/json.h"
#include "store/store.h"

/* Adds each object under `prefix` to `sizes`, an object that maps keys to lengths. */
int store_inventory(struct store *store, const char *prefix, json_t *sizes, struct err *e);

struct mirror {
    struct store *from, *to;
    json_t *wanted, *present; /* inventories of the two */
    /* This is told of bytes that are in place, on any thread. */
    void (*advance)(void *context, uint64_t bytes);
    void *context;
};

/* Copies what is missing and deletes what is present but not wanted. Returns the count copied. */
int store_mirror(const struct mirror *mirror, struct err *e);
