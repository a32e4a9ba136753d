/* mounts.h: which drives a sandbox's settings may name, and at which paths. */
#pragma once

#include "records/settings.h"

/*
 * Adds a mount, with its path made tidy. Refuses a fifth, a path that is not absolute, overlaps
 * another or is the guest's own, and a drive that is in the list already.
 */
int mounts_add(struct mount_list *list, const char *path, const char *drive, bool read_only,
               struct err *e);
