/* hex.h: bytes as lower-case hexadecimal text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define HEX_SIZE(bytes) (2 * (bytes) + 1)

/* `out` holds HEX_SIZE(length). Returns `out`. */
const char *hex_encode(char *out, const void *bytes, size_t length);
/* True only if `text` is exactly `length` bytes' worth of lower-case digits. */
bool hex_decode(void *out, size_t length, const char *text);
