/* prepare.h: what a root filesystem needs before a sandbox can start on it. */
#pragma once

#include "image/rootfs.h"

/*
 * Makes the mount points, the files that each sandbox writes for itself, and the working
 * directory. Refuses a `user` whom the image does not know. The last two may be NULL.
 */
int rootfs_prepare(struct rootfs *fs, const char *user, const char *workdir, struct err *e);
