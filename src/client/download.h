/*
 * download.h: a local file that a download fills.
 *
 * The bytes go to a file with no name, which replaces the chosen one only when it is whole. So a
 * download that fails or is interrupted changes nothing.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/buf.h"
#include "command/progress.h"

struct download_file {
    int fd;
    bool in_place; /* standard output, a pipe or a device: not a file that we made */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* its name until the commit, if it has one */
};

/*
 * Appends the local path for a download of `source`. That is `target`, or if `target` is a
 * directory, the last part of `source` inside it, with ".tar" for an archive.
 */
int download_name(const char *target, const char *source, bool is_archive, struct buf *out,
                  struct err *e);

/* The path "-" is standard output. Call download_file_close even after a failure. */
int download_file_open(struct download_file *out, const char *path, struct err *e);
int download_file_commit(struct download_file *file, struct err *e);
void download_file_close(struct download_file *file);

/* The `state` of a client_request whose response goes to a file. */
struct client_download {
    struct download_file file;
    struct progress *progress;
};

int download_receive(void *download, const void *bytes, size_t length, struct err *e);
void download_close(struct client_download *download);
