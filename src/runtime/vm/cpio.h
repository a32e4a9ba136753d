/* cpio.h: the archive format of an initramfs. The kernel accepts several, one after another. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* Appends a file that root owns. `content` is NULL for a directory. */
void cpio_add(struct buf *archive, const char *name, mode_t mode, const struct buf *content);
void cpio_end(struct buf *archive);
