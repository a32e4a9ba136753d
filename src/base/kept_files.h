/*
 * kept_files.h: files of settings and secrets, read by one process on behalf of another.
 *
 * A daemon that reloads is no longer root, and so may not be able to open them. A privileged
 * process reads them while it records, and the daemon makes the same calls while it replays.
 *
 * Threads: a process records or replays only while it has a single thread.
 */
#pragma once

#include "base/buf.h"

/* Removes from a file's text whatever its reader does not need, such as others' secrets. */
typedef void kept_file_filter(struct buf *text);

/*
 * As file_read, into an empty buffer. In a replay, a file that was not recorded is -ENOENT.
 * `filter` may be NULL.
 */
int kept_file_read(const char *path, size_t limit, kept_file_filter *filter, struct buf *out,
                   struct err *e);

/* These two use `files` until kept_files_finish, after which files are read as usual. */
void kept_files_record(struct buf *files);
void kept_files_replay(struct buf *files);
void kept_files_finish(void);
