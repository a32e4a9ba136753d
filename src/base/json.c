#include "base/json.h"

#include <sys/param.h>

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

struct json_size {
    size_t values, containers, deepest;
};

/* Returns the index of the quote that ends the string which starts at `at`, or `length` or more. */
static size_t skip_string(const char *text, size_t length, size_t at)
{
    for (at++; at < length && text[at] != '"'; at++)
        at += text[at] == '\\';
    return at;
}

static struct json_size measure(const char *text, size_t length)
{
    struct json_size size = {0};
    size_t depth = 0;
    bool value_is_next = true;
    for (size_t at = 0; at < length; at++) {
        char c = text[at];
        if (c == ' ' || c == '\t' || c == '\n' || c == '\r')
            continue;
        bool opens = c == '{' || c == '[', closes = c == '}' || c == ']';
        size.values += value_is_next && !closes;
        size.containers += opens;
        depth = depth + opens - (closes && depth > 0);
        size.deepest = MAX(size.deepest, depth);
        value_is_next = opens || c == ',' || c == ':';
        if (c == '"')
            at = skip_string(text, length, at);
    }
    return size;
}

int json_check_size(const void *bytes, size_t length, size_t *cost, struct err *e)
{
    /* The lexer's buffer doubles as it grows, and each string is then copied out of it. */
    enum { COST_OF_BYTE = 3, COST_OF_VALUE = 128, COST_OF_CONTAINER = 256 };
    struct json_size size = measure(bytes, length);
    if (size.deepest > JSON_MAX_DEPTH)
        return err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST,
                          "the JSON is nested past the depth limit of %d", JSON_MAX_DEPTH);
    if (size.containers > JSON_MAX_CONTAINERS)
        return err_refuse(e, -EFBIG, REFUSED_PAYLOAD_TOO_LARGE,
                          "the JSON has %zu objects and lists; the limit is %d", size.containers,
                          JSON_MAX_CONTAINERS);
    if (size.values > JSON_MAX_VALUES)
        return err_refuse(e, -EFBIG, REFUSED_PAYLOAD_TOO_LARGE,
                          "the JSON has %zu values and keys; the limit is %d", size.values,
                          JSON_MAX_VALUES);
    *cost =
        length * COST_OF_BYTE + size.values * COST_OF_VALUE + size.containers * COST_OF_CONTAINER;
    return 0;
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
