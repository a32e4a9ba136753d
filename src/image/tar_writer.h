/* tar_writer.h: a root filesystem in memory as one compressed archive, for a guest to unpack. */
#pragma once

#include "image/rootfs.h"
#include "image/watcher.h"

int rootfs_write_tar(struct rootfs *fs, int fd, const struct watcher *watcher, struct err *e);
