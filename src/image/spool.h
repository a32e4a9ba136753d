/*
 * spool.h: one unnamed temporary file that holds the content of every file that an import reads.
 *
 * Each file is a span of it, with holes where the file has them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

struct span {
    int fd;
    uint64_t offset, length;
};

struct spool {
    int fd;
    uint64_t end;
    uint64_t room; /* how many more bytes may be written; holes are free */
};

/* Returns $TMPDIR, or else /var/tmp, because /tmp is often held in memory. */
const char *temporary_directory(void);
/* Opens an unnamed file in that directory. Returns the descriptor, or a negative errno. */
int temporary_file_open(struct err *e);

/* The new span reads as zeros. */
int spool_reserve(struct spool *spool, uint64_t length, struct span *out, struct err *e);
/* `at` counts from the start of the span. */
int spool_write(struct spool *spool, struct span span, uint64_t at, const void *bytes,
                size_t length, struct err *e);

/* Returns the first position from `at` on that may hold data, or the span's length. */
uint64_t span_skip_hole(struct span span, uint64_t at);
