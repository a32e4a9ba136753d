/* cache_mounts.h: which of the project's drives a RUN gets for its caches, and where. */
#pragma once

#include "build/run_mounts.h"

/*
 * Finds or makes the drives, and sets each cache's `mounted_at`. One that is busy is left out,
 * unless its sharing is locked.
 */
int cache_mounts_choose(struct run_mounts *mounts, struct build *build, struct mount_list *out,
                        struct err *e);
