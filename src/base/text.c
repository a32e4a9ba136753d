#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    bool whole = text[length] == '\0';
    memmove(out, text, length);
    out[length] = '\0';
    return whole;
}

bool text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out, size, format, args);
    va_end(args);
    return length >= 0 && (size_t)length < size;
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

bool text_to_u64(const char *text, uint64_t *out)
{
    uint64_t value = 0;
    if (!*text)
        return false;
    for (; *text; text++) {
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, (uint64_t)(*text - '0'), &value))
            return false;
    }
    *out = value;
    return true;
}

size_t utf8_length(const uint8_t *bytes, size_t available)
{
    if (available == 0)
        return 0;
    uint8_t lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || length > available)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < lowest || bytes[1] > highest)
        return 0;
    for (size_t i = 2; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    }
    return length;
}

uint32_t utf8_invisible(const uint8_t *bytes, size_t available)
{
    /*
     * Unicode's default-ignorable characters, its other format controls that have no glyph, and the
     * line and paragraph separators. U+FE0E and U+FE0F are left out: they are a part of many emoji.
     */
    static const struct {
        uint32_t first, last;
    } ranges[] = {
        {0xad, 0xad},       {0x34f, 0x34f},     {0x61c, 0x61c},     {0x115f, 0x1160},
        {0x17b4, 0x17b5},   {0x180b, 0x180f},   {0x200b, 0x200f},   {0x2028, 0x202e},
        {0x2060, 0x206f},   {0x3164, 0x3164},   {0xfe00, 0xfe0d},   {0xfeff, 0xfeff},
        {0xffa0, 0xffa0},   {0xfff0, 0xfffb},   {0x13430, 0x1343f}, {0x1bca0, 0x1bca3},
        {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
    };
    size_t length = utf8_length(bytes, available);
    if (length < 2)
        return 0;
    uint32_t code = utf8_code(bytes, length);
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges && ranges[i].first <= code; i++) {
        if (code <= ranges[i].last)
            return code;
    }
    return 0;
}

enum { PIECE_SIZE = sizeof "\\U000e0001" };

/* Writes the printable form of the first character, and returns how many bytes that covers. */
static size_t escape_one(char piece[static PIECE_SIZE], const uint8_t *at, size_t left)
{
    size_t length = utf8_length(at, left);
    bool c1_control = length == 2 && at[0] == 0xc2 && at[1] < 0xa0;
    if (*at == '"' || *at == '\\' || *at == '\n') {
        snprintf(piece, PIECE_SIZE, "\\%c", *at == '\n' ? 'n' : *at);
        return 1;
    }
    if (length == 0 || *at < 0x20 || *at == 0x7f || c1_control) {
        snprintf(piece, PIECE_SIZE, "\\x%02x", *at);
        return 1;
    }
    uint32_t invisible = utf8_invisible(at, length);
    if (invisible) {
        snprintf(piece, PIECE_SIZE, invisible > 0xffff ? "\\U%08x" : "\\u%04x", invisible);
        return length;
    }
    memcpy(piece, at, length);
    piece[length] = '\0';
    return length;
}

const char *text_escape(char *out, size_t size, const void *bytes, size_t length)
{
    const uint8_t *in = bytes;
    char *end = out;
    *end = '\0';
    for (size_t done = 0; done < length;) {
        char piece[PIECE_SIZE];
        done += escape_one(piece, in + done, length - done);
        if (strlen(piece) + sizeof "..." > size - (size_t)(end - out)) {
            memcpy(end, "...", sizeof "...");
            break;
        }
        end = stpcpy(end, piece);
    }
    return out;
}

bool text_is_utf8(const void *text, size_t length)
{
    for (size_t done = 0, step; done < length; done += step) {
        if (!(step = utf8_length((const uint8_t *)text + done, length - done)))
            return false;
    }
    return true;
}
