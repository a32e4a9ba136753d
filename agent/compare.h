/*
 * compare.h: lists the paths at which two trees differ, on standard output.
 *
 * Each record is a letter (A added, D deleted, M modified), a space, the path and a NUL. Modified
 * means another type, mode, owner, content or link target; times and extended attributes do not
 * count. All that an added or deleted directory holds is listed too.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/*
 * Compares `path` beneath each root, and calls `begin` before the first output. With `quick`, a
 * file whose inode number, size and times are the same is not read, which root can exploit.
 */
int compare_trees(const char *old_root, const char *new_root, const char *path, bool quick,
                  void (*begin)(void), struct err *e);
