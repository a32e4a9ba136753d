/*
 * build_cache.h: the snapshots that a project's builds have made, by the keys of their steps.
 *
 * Trust: a key is the host's own digest. An entry is found only by the project that made it.
 */
#pragma once

#include "base/clock.h"
#include "service/service.h"

/* An entry that no build has used for this long expires, unless it is an image. */
#define BUILD_CACHE_LIFETIME (14 * DAY_MS)

/* Finds the entry, and renews it. Returns 1, or 0 for none. */
int build_cache_find(struct service *service, const char *project, const char *key,
                     struct snapshot_row *out, struct err *e);
/* An earlier entry with that key expires in a day. */
int build_cache_add(struct service *service, const char *project, const char *snapshot_id,
                    const char *key, struct err *e);
/* Deletes the entries that are not images, and that no sandbox starts from. */
int build_cache_clear(struct service *service, const char *project, struct err *e);
