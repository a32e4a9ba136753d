/*
 * result_file.h: a file that a command has left, or a directory as a tar archive, on its way to
 * the tenant as lines of base64.
 *
 * Threads: not shared. The guest must outlive it.
 */
#pragma once

#include "guest/received.h"
#include "guest/stream.h"

/* Zero-initialised means closed. */
struct result_file {
    struct stream *stream;
    bool is_archive; /* on the guest's word */
    struct received received;
};

/* `path` is absolute. `exclude` is a list of patterns, or NULL. */
int result_file_open(struct guest *guest, const char *path, const json_t *exclude,
                     struct result_file *out, struct err *e);
void result_file_close(struct result_file *file);

/*
 * Appends a line: `before`, the next piece in base64, and `after`. Returns the size of the piece, 0
 * at the end, or -EAGAIN at the deadline.
 */
ssize_t result_file_read(struct result_file *file, const char *before, const char *after,
                         struct hearsay *lines, int64_t deadline, struct err *e);

/* Returns the arguments of a built-in that packs or places: two texts, and then `exclude`'s. */
json_t *args_with_exclusions(const char *first, const char *second, const json_t *exclude);
