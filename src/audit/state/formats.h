/* formats.h: tells from its first bytes whether a stored value hides others, and how. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FORMAT_HEAD 4096 /* this many bytes are enough to tell */
#define FORMAT_TAIL 22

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
/* A zip archive may follow a script or a program, and is then known only by its end. */
const struct stored_format *format_of_tail(const uint8_t tail[static FORMAT_TAIL]);

/* Whether gzip starts in [from, to), as it is or in base64, where nothing will unpack it. */
bool holds_embedded_gzip(const uint8_t *bytes, size_t length, size_t from, size_t to);
