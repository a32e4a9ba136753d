/*
 * context.h: the files that a client sends with a build. docs/builds.md gives the format.
 *
 * It is no archive, so that the daemon needs no reader of those: each entry is a line of JSON, and
 * a file's bytes follow its line.
 *
 * Trust: the paths are a tenant's. They are resolved only here, as if under chroot, and never reach
 *        the host's kernel.
 */
#pragma once

#include <sys/stat.h>

#include "build/scratch.h"

#define CONTEXT_MAX_ENTRIES 250000
#define CONTEXT_MAX_NAME_BYTES (32u << 20) /* of all paths and link targets together */

struct context_entry {
    char *path;   /* such as "a/b"; the root's is empty */
    char *target; /* of a symbolic link */
    mode_t mode;  /* with the type */
    int64_t modified;
    struct scratch_file content;
    size_t descendants; /* so many of the entries that follow it lie beneath it */
};

/* Set `scratch`, and zero the rest. */
struct context {
    struct scratch *scratch;
    struct context_entry *entries; /* the root comes first, once the context is whole */
    size_t count, capacity, name_bytes;
    struct buf line;
    uint64_t content_left;
};

int context_write(struct context *context, const void *bytes, size_t length, struct err *e);
/* Refuses a context that stops short, names a path twice, or lacks the directory above one. */
int context_finish(struct context *context, struct err *e);
void context_free(struct context *context);

/*
 * Follows `path` from a directory, and through every link on the way. Returns NULL if it leads
 * nowhere.
 */
const struct context_entry *context_resolve(const struct context *context,
                                            const struct context_entry *directory,
                                            const char *path);
/* Returns the last part of the entry's path. */
const char *context_entry_name(const struct context_entry *entry);
