/* formats.h: tells from its first bytes whether a stored value hides others, and how. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FORMAT_HEAD 4096 /* this many bytes are enough to tell */

enum packing {
    PACKING_DEFLATE,    /* gzip or zlib */
    PACKING_COMPRESSED, /* any other single stream */
    PACKING_ARCHIVE,
    PACKING_SQLITE,
    PACKING_CLOSED, /* compressed or encrypted in a way that nothing here undoes */
};

struct stored_format {
    const char *name, *magic;
    uint16_t length, offset;
    enum packing packing;
    int filter; /* libarchive's code, for PACKING_COMPRESSED */
};

/* Returns NULL for bytes that are searched as they are. `name` is that of their file. */
const struct stored_format *format_of(const uint8_t *head, size_t length, const char *name);
