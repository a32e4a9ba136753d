/*
 * download.h: a local file that a download fills.
 *
 * The bytes go to a file with no name, which replaces the chosen one only when it is whole. So a
 * download that fails or is interrupted changes nothing.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/err.h"
#include "command/progress.h"

struct destination {
    int fd;
    bool in_place; /* standard output, a pipe or a device: not a file that we made */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* its name for the moment, if it has one */
};

/* "-" is standard output. Call destination_close even after a failure. */
int destination_open(struct destination *out, const char *path, struct err *e);
int destination_commit(struct destination *destination, struct err *e);
void destination_close(struct destination *destination);

/* The state of an exchange whose response fills a destination. */
struct download {
    struct destination file;
    struct progress *progress;
};

int download_receive(void *download, const void *bytes, size_t length, struct err *e);
void download_close(struct download *download);
