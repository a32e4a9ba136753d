/* unpack.h: adds an archive's or a directory's files to a root filesystem in memory. */
#pragma once

#include "image/rootfs.h"
#include "image/watcher.h"

/* Reads `fd`, which may be a pipe, to its end. */
int unpack_tar(struct rootfs *fs, int fd, const struct watcher *watcher, struct err *e);

/* Adds the next layer of a container image, applies its whiteouts and checks its DiffID. */
int unpack_layer(struct rootfs *fs, struct span blob, const char *diff_id,
                 const struct watcher *watcher, struct err *e);

/* Follows no link beneath `path`, and enters no other filesystem. */
int unpack_directory(struct rootfs *fs, const char *path, const struct watcher *watcher,
                     struct err *e);
