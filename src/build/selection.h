/*
 * selection.h: the sources of one copy, as a digest for its cache key and as an archive for a
 * guest.
 *
 * Both are made from the same walk, so the key covers all that the guest is given, but for the
 * times.
 */
#pragma once

#include <limits.h>

#include "base/hex.h"
#include "build/context.h"

struct selected {
    const struct context_entry *entry; /* a file, or a directory whose content is copied */
    const char *name;                  /* what a file is called at the destination */
};

struct selection {
    struct selected *sources;
    size_t count;
};

/* The entry and the name stay the caller's. */
int selection_add(struct selection *selection, const struct context_entry *entry, const char *name,
                  struct err *e);
/*
 * Adds what a pattern matches, and takes the work out of `budget`. A path with no wildcard must
 * exist.
 */
int selection_match(struct selection *selection, const struct context *context, const char *pattern,
                    int64_t *budget, struct err *e);
void selection_free(struct selection *selection);

#define SELECTION_DIGEST_SIZE HEX_SIZE(SHA256_DIGEST_LENGTH)
int selection_digest(const struct selection *selection, char out[static SELECTION_DIGEST_SIZE],
                     struct err *e);
/* Writes `count` of the sources, from `first` on, as guest/build_tasks.h describes a copy. */
int selection_write(const struct selection *selection, size_t first, size_t count,
                    const struct scratch *scratch, byte_sink *take, void *state, struct err *e);
