/*
 * name_files.h: /etc/hosts and /etc/resolv.conf, which the tenant edits and each start adds to.
 *
 * They are plain files on the disk, so an edit of any kind works and lasts.
 */
#pragma once

#include "base/buf.h"
#include "runtime/boot_config.h"

#define NAME_FILE_MAX_SIZE (32 << 20)

/*
 * Brings our lines up to date. In a build step, and where the disk takes no write, it covers the
 * file instead.
 */
int name_files_update(const struct boot_config *boot, struct err *e);

bool is_name_file(const char *path);
/* Appends the lines of such a file that no start has written. */
void name_file_own_lines(const struct buf *file, struct buf *out);
