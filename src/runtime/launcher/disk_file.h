/*
 * disk_file.h: a FUSE mount that holds one regular file, and which is attached nowhere.
 *
 * It has no path that anyone could redirect, and it goes with its last descriptor.
 */
#pragma once

#include "runtime/launcher/launcher.h"

/* Gives the mount, and the /dev/fuse connection on which a disk server is to serve it. */
int disk_file_mount(const struct launcher *launcher, int *mount_fd, int *fuse_fd, struct err *e);
/* Waits for the disk server. Returns the descriptor, or a negative errno. */
int disk_file_open(int mount_fd, struct err *e);

/* Without root a mount is attached for a moment. This removes those that a kill left attached. */
int disk_file_sweep(const struct launcher *launcher, struct err *e);

/* Makes a detached mount. `options` holds pairs of key and value (NULL for a flag), then NULL. */
int mount_detached(const char *type, const char *const *options, unsigned attributes,
                   struct err *e);
