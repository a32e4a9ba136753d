/*
 * bare_disk.h: the root filesystem as it lies on the disk, with nothing mounted over it.
 *
 * A build's files go there, so that no layer reaches /proc, /dev or the agent's own files.
 */
#pragma once

#include "base/err.h"

/* Call it at boot, while the disk is still mounted at `path` by itself. */
void bare_disk_keep(const char *path);
/* Returns the descriptor, which a child that runs as root may keep, or -1. */
int bare_disk_fd(void);
/* Makes it the root directory of this process. */
int bare_disk_enter(struct err *e);
