/*
 * extract.h: writes an archive onto the disk for a build, with its owners, modes and attributes.
 *
 * Run it as root, inside the bare disk, so that every path and link resolves there. A failure
 * leaves a part behind; the host then throws the disk away.
 */
#pragma once

#include <stdbool.h>

#include "base/account.h"

enum extract_kind {
    EXTRACT_LAYER,   /* a container image's, with whiteouts */
    EXTRACT_ARCHIVE, /* one that ADD unpacks */
    EXTRACT_COPY,    /* the files of a COPY, named as guest/build_tasks.h says */
};

struct extract_options {
    enum extract_kind kind;
    const char *destination; /* absolute; a final slash says that it is a directory */
    const char *source;      /* if set, a copy's archive has plain names, and this one is copied */
    const struct account *owner; /* NULL keeps the archive's owners */
    int mode;                    /* negative keeps the archive's modes */
};

int extract_archive(int fd, const struct extract_options *options, struct err *e);
/* Returns whether the input begins as a tar archive does, compressed or not. */
bool input_is_archive(int fd);
