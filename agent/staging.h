/*
 * staging.h: a set of changes to files that all take effect, or none.
 *
 * Each file is first written as a draft, under a temporary name beside its place. The commit then
 * puts each in place and keeps what was there, so that it can take every change back if one fails.
 * Directories and symbolic links take their places at once, since later paths may lead through
 * them, and are taken back likewise.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "base/err.h"
#include "base/id.h"

struct staging {
    TAILQ_HEAD(staged_changes, staged_change) changes;
    void *latest_by_path;
    size_t count;
    char stamp[ID_SIZE]; /* keeps our drafts apart from another upload's */
    unsigned lease_retries;
    bool is_committed;
};

void staging_begin(struct staging *staging);
/* Removes the drafts. Unless the commit has succeeded, it puts everything back as it was. */
void staging_end(struct staging *staging);

/* Paths are absolute. Missing parents are made. A directory that exists keeps its mode. */
int staging_add_directory(struct staging *staging, const char *path, mode_t mode, struct err *e);
int staging_add_symlink(struct staging *staging, const char *path, const char *target,
                        struct err *e);
/* Gives the name under which the caller makes the draft. A file is written through a link to it. */
int staging_add_draft(struct staging *staging, const char *path, bool is_file, const char **draft,
                      struct err *e);
/* Returns the name that the file at `path` has for now: its draft's, or else `path`. */
const char *staging_current_name(const struct staging *staging, const char *path);

int staging_commit(struct staging *staging, struct err *e);

#define err_cannot_write(e, path) err_sys(e, "cannot write %.400s", path)
