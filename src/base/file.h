/*
 * file.h: small files and directories, named relative to a directory descriptor.
 *
 * Apart from file_read, nothing here follows a symbolic link.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

/* Appends the whole file to `out`; -EFBIG if it is longer than `limit`. */
int file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *e);
int file_read_fd(int fd, size_t limit, struct buf *out, struct err *e);

/* Whether both are of one file, which was not written to in between. */
bool file_is_same_version(const struct stat *a, const struct stat *b);
/* Opens the same file anew, with an offset and locks of its own. Returns -1 with errno set. */
int file_reopen(int fd, int flags);

/* Replaces a file atomically and durably: after a crash it is the old one or the new one. */
int file_replace(int dir_fd, const char *name, const void *bytes, size_t length, mode_t mode,
                 struct err *e);

/* Opens `path` beneath `dir_fd`. Returns the descriptor, or a negative errno. */
int dir_open(int dir_fd, const char *path, struct err *e);
/* Like dir_open, but first makes the missing parts, durably and with mode 0700. */
int dir_make(int dir_fd, const char *path, struct err *e);

/* Calls `visit` for each name but "." and "..", until one returns a failure. */
typedef int dir_visitor(void *context, int dir_fd, const char *name, struct err *e);
int dir_each(int dir_fd, dir_visitor *visit, void *context, struct err *e);

/* Removes a file or a whole directory of ours. A missing one is no failure. */
int file_remove_tree(int dir_fd, const char *name, struct err *e);
