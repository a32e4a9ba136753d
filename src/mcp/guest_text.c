#include "mcp/guest_text.h"

#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/text.h"

const struct property guest_text_members[] = {
    {{"text", FIELD_TEXT, .required = true},
     .description = "All of it, or its start if bytes were omitted"},
    {{"omittedBytes", FIELD_INTEGER, .required = true},
     .description = "How many lie between text and tail"},
    {{"tail", .type = FIELD_TEXT}, .description = "Its end, if bytes were omitted"},
    {{"escaped", FIELD_FLAG, .required = true},
     .description = "Whether binary, control or invisible characters were replaced by escapes"},
    {.description = NULL},
};

void guest_text_add(struct guest_text *text, const void *bytes, size_t length)
{
    size_t for_head = MIN(length, GUEST_TEXT_END - text->head.length);
    size_t for_tail = MIN(length - for_head, GUEST_TEXT_END);
    text->length += length;
    buf_add(&text->head, bytes, for_head);
    buf_add(&text->tail, (const char *)bytes + length - for_tail, for_tail);
    if (text->tail.length > GUEST_TEXT_END)
        buf_consume(&text->tail, text->tail.length - GUEST_TEXT_END);
}

void guest_text_free(struct guest_text *text)
{
    buf_free(&text->head);
    buf_free(&text->tail);
}

static bool is_readable(const uint8_t *bytes, size_t length)
{
    uint32_t code = utf8_code(bytes, length);
    bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    return length > 0 && !utf8_invisible(bytes, length) &&
           (!is_control || code == '\n' || code == '\r' || code == '\t');
}

/* Returns whether anything was escaped. */
static bool add_readable(struct buf *out, const uint8_t *bytes, size_t length)
{
    bool escaped = false;
    for (size_t at = 0; at < length;) {
        size_t size = utf8_length(bytes + at, length - at);
        if (is_readable(bytes + at, size)) {
            buf_add(out, bytes + at, size);
            at += size;
        } else {
            buf_format(out, "\\x%02x", bytes[at++]);
            escaped = true;
        }
    }
    return escaped;
}

static json_t *piece_json(const struct buf *piece, bool as_base64, bool *escaped)
{
    AUTO_BUF struct buf out = {0};
    if (as_base64)
        base64_encode(&out, BASE64_STANDARD, buf_text(piece), piece->length);
    else
        *escaped |= add_readable(&out, (const uint8_t *)buf_text(piece), piece->length);
    return out.failed || piece->failed ? NULL : json_stringn(buf_text(&out), out.length);
}

json_t *guest_text_json(const struct guest_text *text, bool as_base64)
{
    uint64_t omitted = text->length - text->head.length - text->tail.length;
    bool escaped = false;
    AUTO_BUF struct buf start = {.failed = text->head.failed || text->tail.failed};
    buf_add(&start, buf_text(&text->head), text->head.length);
    if (!omitted)
        buf_add(&start, buf_text(&text->tail), text->tail.length);
    AUTO_JSON json_t *object = json_pack("{so sI}", "text", piece_json(&start, as_base64, &escaped),
                                         "omittedBytes", (json_int_t)omitted);
    if ((omitted &&
         json_object_set_new(object, "tail", piece_json(&text->tail, as_base64, &escaped)) < 0) ||
        json_object_set_new(object, "escaped", json_boolean(escaped)) < 0)
        return NULL;
    return TAKE(object);
}
