/*
 * file_trim.h: keeps a folder of the host's own files within a size and an age, oldest out first.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

struct trim_limits {
    int64_t bytes;   /* each file counts as whole pages, and one more for its name */
    int64_t max_age; /* since a file was last modified */
    int64_t min_age; /* a younger file stays, even past the other limits */
};

/* A folder is read whole, so it is also kept to this many files, but for the young ones. */
#define TRIM_MAX_FILES 20000

struct trim_result {
    int64_t bytes, files;
};

int64_t file_trim_cost(uint64_t size);
/* Gives what is left. */
int file_trim(int dir_fd, const struct trim_limits *limits, struct trim_result *out, struct err *e);
