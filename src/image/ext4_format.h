/* ext4_format.h: an empty ext4 filesystem, laid out to be snapshotted. */
#pragma once

#include <stdint.h>

#include "base/err.h"

#define EXT4_BLOCK_BYTES 4096

/* Runs mke2fs on `fd`, an empty regular file, which stays sparse. */
int ext4_format(int fd, uint64_t size, struct err *e);
