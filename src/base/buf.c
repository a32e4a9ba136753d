#include "base/buf.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool make_room(struct buf *b, size_t more)
{
    if (more > SIZE_MAX / 4 - b->length)
        return false;
    size_t needed = b->length + more + 1;
    if (needed <= b->capacity)
        return true;
    size_t capacity = b->capacity ? b->capacity * 2 : 128;
    if (capacity < needed)
        capacity = needed;
    char *bytes = realloc(b->bytes, capacity);
    if (!bytes)
        return false;
    b->bytes = bytes;
    b->capacity = capacity;
    return true;
}

void *buf_extend(struct buf *b, size_t length)
{
    if (b->failed || !make_room(b, length)) {
        b->failed = true;
        return NULL;
    }
    char *start = b->bytes + b->length;
    b->length += length;
    b->bytes[b->length] = '\0';
    return start;
}

void buf_add(struct buf *b, const void *bytes, size_t length)
{
    void *room = buf_extend(b, length);
    if (room && length)
        memcpy(room, bytes, length);
}

void buf_add_text(struct buf *b, const char *text)
{
    buf_add(b, text, strlen(text));
}

void buf_format(struct buf *b, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        b->failed = true;
        return;
    }
    buf_add(b, text, (size_t)length);
    free(text);
}

void buf_add_u8(struct buf *b, uint8_t value)
{
    buf_add(b, &value, sizeof value);
}

void buf_add_u16(struct buf *b, uint16_t value)
{
    value = htole16(value);
    buf_add(b, &value, sizeof value);
}

void buf_add_u32(struct buf *b, uint32_t value)
{
    value = htole32(value);
    buf_add(b, &value, sizeof value);
}

void buf_add_u64(struct buf *b, uint64_t value)
{
    value = htole64(value);
    buf_add(b, &value, sizeof value);
}

void buf_truncate(struct buf *b, size_t length)
{
    if (length >= b->length)
        return;
    b->length = length;
    b->bytes[length] = '\0';
}

void buf_consume(struct buf *b, size_t length)
{
    size_t kept = length < b->length ? b->length - length : 0;
    if (kept)
        memmove(b->bytes, b->bytes + length, kept);
    buf_truncate(b, kept);
}

const char *buf_text(const struct buf *b)
{
    return b->bytes ? b->bytes : "";
}

int buf_check(const struct buf *b, struct err *e)
{
    return b->failed ? err_no_memory(e) : 0;
}

void buf_free(struct buf *b)
{
    free(b->bytes);
    *b = (struct buf){0};
}
