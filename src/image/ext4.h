/* ext4.h: writes a root filesystem from memory to a raw ext4 disk, without mounting it. */
#pragma once

#include "image/rootfs.h"
#include "image/watcher.h"

/* `fd` is an empty regular file. A root filesystem can be written once. */
int ext4_write(struct rootfs *rootfs, int fd, uint64_t size, const struct watcher *watcher,
               struct err *e);
