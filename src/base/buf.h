/*
 * buf.h: a growing byte string. Zero-initialised means empty.
 *
 * A failed allocation sticks, so a writer adds everything and asks buf_check once. The bytes are
 * always followed by a NUL. Integers are little-endian, as reader.h reads them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/err.h"
#include "base/scope.h"

struct buf {
    char *bytes;
    size_t length, capacity;
    bool failed;
};

/* Lengthens the buffer and returns the new, unset bytes; NULL once it has failed. */
void *buf_extend(struct buf *b, size_t length);
void buf_add(struct buf *b, const void *bytes, size_t length);
void buf_add_text(struct buf *b, const char *text);
void buf_format(struct buf *b, const char *format, ...) PRINTF(2, 3);
void buf_add_u8(struct buf *b, uint8_t value);
void buf_add_u16(struct buf *b, uint16_t value);
void buf_add_u32(struct buf *b, uint32_t value);
void buf_add_u64(struct buf *b, uint64_t value);

void buf_truncate(struct buf *b, size_t length);
/* Removes bytes from the front. */
void buf_consume(struct buf *b, size_t length);

/* Returns the bytes as a string, which is never NULL. */
const char *buf_text(const struct buf *b);
int buf_check(const struct buf *b, struct err *e);
void buf_free(struct buf *b);

#define AUTO_BUF AUTO(buf_free)
