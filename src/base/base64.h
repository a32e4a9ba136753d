/* base64.h: RFC 4648 text, strictly: each byte string has exactly one accepted spelling. */
#pragma once

#include "base/buf.h"

enum base64_kind {
    BASE64_STANDARD, /* '+' and '/', padded */
    BASE64_URL,      /* '-' and '_', not padded */
};

/* Both append to `out`. */
void base64_encode(struct buf *out, enum base64_kind kind, const void *bytes, size_t length);
bool base64_decode(struct buf *out, enum base64_kind kind, const char *text, size_t length);
