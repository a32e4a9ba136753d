#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

enum { LONGEST = INT_MAX / 2 }; /* OpenSSL counts in int */

static void replace_all(char *text, size_t length, char from, char to)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == from)
            text[i] = to;
    }
}

void base64_encode(struct buf *out, enum base64_kind kind, const void *bytes, size_t length)
{
    size_t padded = (length + 2) / 3 * 4;
    out->failed |= length > LONGEST;
    char *text = buf_extend(out, padded);
    if (!text)
        return;
    EVP_EncodeBlock((unsigned char *)text, bytes, (int)length);
    if (kind == BASE64_URL) {
        replace_all(text, padded, '+', '-');
        replace_all(text, padded, '/', '_');
        buf_truncate(out, out->length - (3 - length % 3) % 3);
    }
}

bool base64_decode(struct buf *out, enum base64_kind kind, const char *text, size_t length)
{
    AUTO_BUF struct buf standard = {0}, again = {0};
    if (length == 0 || length > LONGEST)
        return length == 0;
    buf_add(&standard, text, length);
    buf_add(&standard, "===", (4 - length % 4) % 4);
    size_t start = out->length, most = standard.length / 4 * 3;
    unsigned char *bytes = standard.failed ? NULL : buf_extend(out, most);
    if (!bytes)
        return false;
    replace_all(standard.bytes, length, '-', '+');
    replace_all(standard.bytes, length, '_', '/');
    const char *end = standard.bytes + standard.length;
    size_t decoded = most - (end[-1] == '=') - (end[-2] == '=');

    /* OpenSSL overlooks white space and stray bits. Encoding the result again does not. */
    bool valid =
        EVP_DecodeBlock(bytes, (unsigned char *)standard.bytes, (int)standard.length) == (int)most;
    if (valid)
        base64_encode(&again, kind, bytes, decoded);
    valid = valid && again.length == length && memcmp(buf_text(&again), text, length) == 0;
    buf_truncate(out, valid ? start + decoded : start);
    return valid;
}
