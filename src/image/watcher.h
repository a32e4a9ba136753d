/* watcher.h: how an import shows its progress, and how it is stopped. */
#pragma once

#include <stdint.h>

#include "base/err.h"

struct watcher {
    void *state;
    /* Told of each further amount of bytes. A failure ends the import. May be NULL. */
    int (*advance)(void *state, uint64_t bytes, struct err *e);
};

static inline int watcher_advance(const struct watcher *watcher, uint64_t bytes, struct err *e)
{
    return watcher->advance ? watcher->advance(watcher->state, bytes, e) : 0;
}
