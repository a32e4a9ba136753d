/* path.h: a URL's path, split into its parts, and how it fits a pattern such as "/a/{name}/b". */
#pragma once

#include <stddef.h>

#include "base/err.h"

#define PATH_MAX_PARTS 12

struct url_path {
    char *text;                        /* holds the parts; the caller frees it */
    const char *parts[PATH_MAX_PARTS]; /* each decoded by itself, so that %2F does not split one */
    size_t part_count;
};

/* `target` is as the client sent it. One that does not decode to UTF-8 text is refused. */
int url_path_split(const char *target, struct url_path *out, struct err *e);
/*
 * Returns 0 if the path does not fit. Otherwise literal parts score higher, early ones the most. A
 * path that ends in a slash fits only a pattern that does.
 */
unsigned url_path_fit(const struct url_path *path, const char *pattern);
/* Returns the part that stands where the pattern has {name}, or with NULL its first parameter. */
const char *url_path_param(const struct url_path *path, const char *pattern, const char *name);
