#include "base/json.h"

#include "base/text.h"

int json_parse(const void *bytes, size_t length, json_t **out, struct err *e)
{
    json_error_t why;
    *out = json_loadb(length ? bytes : "", length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &why);
    if (*out)
        return 0;
    const char *cause =
        json_error_code(&why) == json_error_null_character ? "a string holds a NUL" : why.text;
    return err_set(e, -EBADMSG, "malformed JSON at line %d, column %d: %s", why.line, why.column,
                   cause);
}

static int append_piece(const char *bytes, size_t length, void *out)
{
    buf_add(out, bytes, length);
    return 0;
}

void json_append(struct buf *out, const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY;
    if (json_dump_callback(value, append_piece, out, flags) < 0)
        out->failed = true;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_flag(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

json_t *json_string_lossy(const char *bytes, size_t length)
{
    AUTO_BUF struct buf clean = {0};
    for (size_t done = 0; done < length;) {
        size_t valid = utf8_length((const uint8_t *)bytes + done, length - done);
        if (valid)
            buf_add(&clean, bytes + done, valid);
        else
            buf_add_text(&clean, "\xef\xbf\xbd");
        done += valid ? valid : 1;
    }
    return clean.failed ? NULL : json_stringn(buf_text(&clean), clean.length);
}
