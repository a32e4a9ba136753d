/*
 * exclusions.h: the patterns that leave paths out of a copy, wherever the copy is made.
 *
 * A pattern is the shell's, and its `*` does not match a slash. One that starts with "/" is
 * compared with the whole path, one that starts with "./" with the path from the top of the copy,
 * and any other with that path from any of its names on. A directory's content goes with it.
 */
#pragma once

#include <stdbool.h>

enum { EXCLUSIONS_MAX = 256, EXCLUSION_MAX_BYTES = 1024 };

struct exclusions {
    const char *top;             /* the absolute path of what is copied */
    const char *const *patterns; /* ended by NULL */
};

/* `within` is such as "/a/b", for a path beneath the top. The top itself, "", is never excluded. */
bool exclusions_match(const struct exclusions *exclusions, const char *within);
