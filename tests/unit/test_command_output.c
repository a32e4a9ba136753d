/* Output as text: it must not depend on where the guest's writes happened to end. */
#include "base/json.h"
#include "guest/output.h"
#include "tests/unit/scratch.h"

static const struct output_encoder fresh_encoder = {.format = {"{\"stream\":\"stdout\",\"data\":\"",
                                                               "{\"stream\":\"stderr\",\"data\":\"",
                                                               "\"}\n", .as_base64 = false}};

/* Joins the `data` of the lines, which must be ASCII JSON. */
static json_t *join_lines(const struct buf *lines)
{
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < lines->length; i++)
        assert_true(lines->bytes[i] == '\n' || (lines->bytes[i] >= ' ' && lines->bytes[i] < 0x7f));
    for (const char *end, *line = buf_text(lines); (end = strchr(line, '\n')); line = end + 1) {
        AUTO_JSON json_t *record = json_loadb(line, (size_t)(end - line), JSON_ALLOW_NUL, NULL);
        const json_t *data = json_object_get(record, "data");
        assert_true(json_string_length(data) > 0);
        buf_add(&text, json_string_value(data), json_string_length(data));
    }
    return json_stringn(buf_text(&text), text.length);
}

static void test_any_bytes_in_any_pieces_give_the_same_text(void **state)
{
    static const char *const parts[] = {
        "a",    "\"",   "\\",       "\n",       "\x7f",         "\xc3\xa9",     "\xe9\x9b\xaa",
        "\x80", "\xff", "\xc0\xaf", "\xf0\x9f", "\xed\xa0\x80", "\xef\xbf\xbf", "\xf0\x9f\x99\x82",
        "\xe9", ""};
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF struct buf bytes = {0}, lines = {0};
        for (int i = 0; i < 12; i++) {
            const char *part = parts[(size_t)rand_r(&seed) % COUNT_OF(parts)];
            buf_add(&bytes, part, *part ? strlen(part) : 1);
        }
        struct output_encoder encoder = fresh_encoder;
        for (size_t at = 0, size; at < bytes.length; at += size) {
            size = 1 + (size_t)rand_r(&seed) % 5;
            size = size < bytes.length - at ? size : bytes.length - at;
            output_encode(&encoder, round % 2, bytes.bytes + at, size, &lines);
        }
        output_finish(&encoder, &lines);
        AUTO_JSON json_t *got = join_lines(&lines);
        AUTO_JSON json_t *expected = json_string_lossy(bytes.bytes, bytes.length);
        assert_true(json_equal(got, expected));
    }
}

static void test_the_two_streams_hold_back_separately(void **state)
{
    AUTO_BUF struct buf lines = {0};
    struct output_encoder encoder = fresh_encoder;
    output_encode(&encoder, false, "\xe9\x9b", 2, &lines);
    output_encode(&encoder, true, "!", 1, &lines);
    output_encode(&encoder, false, "\xaa", 1, &lines);
    assert_string_equal(lines.bytes, "{\"stream\":\"stderr\",\"data\":\"!\"}\n"
                                     "{\"stream\":\"stdout\",\"data\":\"\\u96ea\"}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_in_any_pieces_give_the_same_text),
        cmocka_unit_test(test_the_two_streams_hold_back_separately),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
