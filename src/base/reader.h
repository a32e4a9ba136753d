/*
 * reader.h: the only way to index bytes that someone else chose.
 *
 * Failure sticks, so a decoder reads every field, asks rd_finish once, and acts only afterwards.
 * Integers are little-endian.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader rd_over(const void *bytes, size_t length)
{
    return (struct reader){.at = bytes, .left = length};
}

static inline const uint8_t *rd_bytes(struct reader *r, size_t length)
{
    if (r->failed || length > r->left) {
        r->failed = true;
        return NULL;
    }
    const uint8_t *start = r->at;
    if (length)
        r->at += length;
    r->left -= length;
    return start;
}

/* Zeroes `out` on failure. */
static inline void rd_copy(struct reader *r, void *out, size_t length)
{
    const uint8_t *bytes = rd_bytes(r, length);
    if (bytes)
        memcpy(out, bytes, length);
    else
        memset(out, 0, length);
}

static inline uint64_t rd_uint(struct reader *r, size_t width)
{
    const uint8_t *bytes = rd_bytes(r, width);
    uint64_t value = 0;
    while (bytes && width-- > 0)
        value = value << 8 | bytes[width];
    return value;
}

#define rd_u8(r) ((uint8_t)rd_uint(r, 1))
#define rd_u16(r) ((uint16_t)rd_uint(r, 2))
#define rd_u32(r) ((uint32_t)rd_uint(r, 4))
#define rd_u64(r) rd_uint(r, 8)

/* Leftover bytes are as malformed as missing ones. */
static inline int rd_finish(const struct reader *r)
{
    return r->failed || r->left ? -EBADMSG : 0;
}
