/* text.h: bounded operations on C strings, and escaping for logs and terminals. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

/* Both always terminate `out`, and return false if the text was truncated. */
bool text_copy(char *out, size_t size, const char *text);
bool text_format(char *out, size_t size, const char *format, ...) PRINTF(3, 4);
#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)
#define TEXT_FORMAT(array, ...) text_format(array, sizeof(array), __VA_ARGS__)

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);
/* Returns what follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Accepts decimal digits only: no sign, no spaces and nothing after them. */
bool text_to_u64(const char *text, uint64_t *out);

/* The length of the well-formed UTF-8 character at `bytes`, or 0 if there is none. */
size_t utf8_length(const uint8_t *bytes, size_t available);
/* Returns the code point of that character. With a length of 0 it returns the first byte. */
static inline uint32_t utf8_code(const uint8_t *bytes, size_t length)
{
    uint32_t code = length > 1 ? bytes[0] & (0x7fu >> length) : bytes[0];
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (bytes[i] & 0x3f);
    return code;
}
/* Returns the character at `bytes` if it is invisible or changes the text's direction, else 0. */
uint32_t utf8_invisible(const uint8_t *bytes, size_t available);

/*
 * Renders any bytes as one printable line: control and invisible characters, quotes, backslashes
 * and malformed UTF-8 become escapes, and what does not fit becomes "...". No byte becomes more
 * than four. `size` is at least 8. Returns `out`.
 */
const char *text_escape(char *out, size_t size, const void *bytes, size_t length);

bool text_is_utf8(const void *text, size_t length);
