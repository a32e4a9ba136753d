/* ext4_content.h: the blocks and extents of regular files, written front to back. */
#pragma once

#include <sys/types.h>

#include <ext2fs/ext2fs.h>

#include "base/units.h"
#include "image/spool.h"
#include "image/watcher.h"

struct ext4_writer {
    ext2_filsys fs;
    int fd; /* the same disk, for data, which need not pass through the library's cache */
    const struct watcher *watcher;
    blk64_t next_block;
    uint8_t chunk[MIB];
};

/* Gives the new, empty `inode` its content; blocks of zeros become holes. The caller writes it. */
int ext4_write_content(struct ext4_writer *writer, ext2_ino_t number, struct ext2_inode *inode,
                       struct span content, struct err *e);

/* Turns a libext2fs result into 0 or an error of ours. */
int ext4_check(errcode_t result, struct err *e);
