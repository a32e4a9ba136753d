/* watcher.h: how an import shows its progress, and how it is stopped. */
#pragma once

#include <stdint.h>

#include "base/err.h"

struct watcher {
    void *state;
    /* This is told of each further amount of bytes. It may be NULL; a failure ends the import. */
    int (*advance)(void *state, uint64_t bytes, struct err *e);
};

static inline int watcher_advance(const struct watcher *watcher, uint64_t bytes, struct err *e)
{
    return watcher->advance ? watcher->advance(watcher->state, bytes, e) : 0;
}
