/* flaky_store.h: a store that passes packs on to a real one, counts reads, and fails on demand. */
#pragma once

#include <stdatomic.h>

#include "store/backend.h"

struct flaky_store {
    struct store store;
    struct store *real;
    atomic_int
        writes_left; /* creates, writes and commits; at 0 they fail, and -1 never gets there */
    atomic_int read_failure; /* the next read fails with this code */
    atomic_uint reads, distrusted;
};

/* It needs no closing. */
void flaky_store_init(struct flaky_store *flaky, struct store *real, bool remote);
