#include "guest/output.h"

#include <endian.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"

enum { REPLACEMENT = 0xfffd, ESCAPE_SIZE = 6, PREFIX_SIZE = 5 };

static char *put_unit(char *out, uint32_t unit)
{
    *out++ = '\\';
    *out++ = 'u';
    for (int shift = 12; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[unit >> shift & 0xf];
    return out;
}

static char *put_character(char *out, const uint8_t *bytes, size_t length)
{
    uint32_t code = utf8_code(bytes, length);
    if (code == '"' || code == '\\' || code == '\n') {
        *out++ = '\\';
        *out++ = (char)(code == '\n' ? 'n' : code);
        return out;
    }
    if (code < 0x10000)
        return put_unit(out, code);
    return put_unit(put_unit(out, 0xd800 | (code - 0x10000) >> 10), 0xdc00 | (code & 0x3ff));
}

static void add_text(struct buf *line, const uint8_t *bytes, size_t length)
{
    char *out = buf_extend(line, length * ESCAPE_SIZE);
    if (!out)
        return;
    for (size_t at = 0; at < length;) {
        uint8_t byte = bytes[at];
        if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\') {
            *out++ = (char)byte;
            at++;
            continue;
        }
        size_t size = utf8_length(bytes + at, length - at);
        out = size ? put_character(out, bytes + at, size) : put_unit(out, REPLACEMENT);
        at += size ? size : 1;
    }
    buf_truncate(line, (size_t)(out - line->bytes));
}

static void add_line(const struct output_encoder *encoder, bool is_stderr, const void *bytes,
                     size_t length, struct buf *lines)
{
    if (length == 0)
        return;
    size_t start = lines->length;
    if (encoder->format.has_lengths)
        buf_add(lines, (uint8_t[PREFIX_SIZE]){0}, PREFIX_SIZE);
    buf_add_text(lines, is_stderr ? encoder->format.before_stderr : encoder->format.before_stdout);
    if (encoder->format.as_base64)
        base64_encode(lines, BASE64_STANDARD, bytes, length);
    else
        add_text(lines, bytes, length);
    buf_add_text(lines, encoder->format.after);
    uint32_t size = htobe32((uint32_t)(lines->length - start - PREFIX_SIZE));
    if (encoder->format.has_lengths && !lines->failed)
        memcpy(lines->bytes + start + 1, &size, sizeof size);
}

/* Returns how many bytes at the end begin a character that they do not finish. */
static size_t unfinished_length(const uint8_t *bytes, size_t length)
{
    for (size_t held = 1; held < 4 && held <= length; held++) {
        uint8_t byte = bytes[length - held];
        if ((byte & 0xc0) != 0x80)
            return held < (byte >= 0xf0   ? 4u
                           : byte >= 0xe0 ? 3u
                           : byte >= 0xc0 ? 2u
                                          : 1u)
                       ? held
                       : 0;
    }
    return 0;
}

void output_encode(struct output_encoder *encoder, bool is_stderr, const void *bytes, size_t length,
                   struct buf *lines)
{
    AUTO_BUF struct buf joined = {0};
    __auto_type unfinished = &encoder->unfinished[is_stderr];
    if (unfinished->length) {
        buf_add(&joined, unfinished->bytes, unfinished->length);
        buf_add(&joined, bytes, length);
        lines->failed |= joined.failed;
        bytes = buf_text(&joined);
        length = joined.length;
    }
    unfinished->length = encoder->format.as_base64 ? 0 : unfinished_length(bytes, length);
    length -= unfinished->length;
    memcpy(unfinished->bytes, (const uint8_t *)bytes + length, unfinished->length);
    add_line(encoder, is_stderr, bytes, length, lines);
}

void output_finish(struct output_encoder *encoder, struct buf *lines)
{
    for (size_t i = 0; i < COUNT_OF(encoder->unfinished); i++) {
        add_line(encoder, i, encoder->unfinished[i].bytes, encoder->unfinished[i].length, lines);
        encoder->unfinished[i].length = 0;
    }
}
