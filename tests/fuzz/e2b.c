/* What E2B's clients send, and what a guest says about files for them. */
#include <sys/param.h>

#include "api/e2b/address.h"
#include "api/e2b/frames.h"
#include "api/e2b/list_query.h"
#include "api/e2b/network.h"
#include "api/e2b/reference.h"
#include "api/e2b/signed_url.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/file_records.h"
#include "http/multipart.h"
#include "net/cidr.h"
#include "tests/fuzz/fuzz.h"

static int note_begin(void *log, const char *name, const char *filename, struct err *e)
{
    buf_format(log, "<%s|%s>", name, filename ? filename : "-");
    return 0;
}

static int note_bytes(void *log, const void *bytes, size_t length, struct err *e)
{
    buf_add(log, bytes, length);
    return 0;
}

static int note_end(void *log, struct err *e)
{
    buf_add_text(log, "<end>");
    return 0;
}

static bool read_form(const char *type, struct reader body, size_t piece, struct buf *log)
{
    AUTO(multipart_free) struct multipart parser;
    int result = multipart_open(
        &parser, type, (struct multipart_sink){log, note_begin, note_bytes, note_end}, &fuzz_error);
    while (result == 0 && body.left > 0) {
        size_t length = MIN(piece, body.left);
        result = multipart_add(&parser, rd_bytes(&body, length), length, &fuzz_error);
        EXPECT(result < 0 || parser.pending.length <= MULTIPART_MAX_HEAD);
    }
    return result == 0 && multipart_finish(&parser, &fuzz_error) == 0;
}

/* The input is a Content-Type, a NUL and a body, which must read the same however it is split. */
static bool parse_multipart(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *type = fuzz_text(bytes, length);
    AUTO_BUF struct buf whole = {0}, in_pieces = {0};
    struct reader body = rd_over(bytes, length);
    if (!rd_bytes(&body, strlen(type) + 1))
        return false;
    bool accepted = read_form(type, body, SIZE_MAX, &whole);
    EXPECT(accepted == read_form(type, body, 1 + length % 7, &in_pieces));
    EXPECT(accepted ? same_bytes(&whole, buf_text(&in_pieces), in_pieces.length)
                    : fuzz_error.reason != 0);
    return accepted;
}

static void seed_multipart(void)
{
    SEED("multipart/form-data; a=b; boundary=\"x y\"\0--x y\r\nContent-Disposition: form-data; "
         "name=file; filename=\"a%22\\\"b\"\r\nContent-Type: text/plain\r\n\r\none\r\n--x\r\n--x y "
         "\r\n"
         "content-disposition: form-data; name=\"note\"\r\n\r\n\r\n--x y--\r\n");
}
FUZZ_TARGET(multipart)

static bool parse_connect_frame(const uint8_t *bytes, size_t length)
{
    enum { LIMIT = 4096 };
    ssize_t size = connect_frame_measure(bytes, length, LIMIT, &fuzz_error);
    if (size <= 0)
        return false;
    EXPECT(size >= FRAME_PREFIX_SIZE && (size_t)size <= MIN(length, FRAME_PREFIX_SIZE + LIMIT));
    EXPECT(connect_frame_measure(bytes, (size_t)size - 1, LIMIT, &fuzz_error) == 0);
    return true;
}

static void seed_connect_frame(void)
{
    AUTO_BUF struct buf frames = {0};
    connect_frame_add(&frames, FRAME_MESSAGE, json_pack("{s{si}}", "process", "pid", 7));
    fuzz_seed_from(&frames);
}
FUZZ_TARGET(connect_frame)

/* The input is a Host, an id and a port, with a space between them. */
static bool parse_e2b_address(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    char *port = text;
    const char *host = strsep(&port, " "), *id = strsep(&port, " ");
    struct e2b_address address;
    if (!e2b_address_parse(host, id, port, &address))
        return false;
    EXPECT(!*address.sandbox_id || id_is_valid(address.sandbox_id, ID_SANDBOX));
    return true;
}

static void seed_e2b_address(void)
{
    SEED("3000-e2b" SAMPLE_HEX ".localhost:7420");
    SEED("127.0.0.1 e2b" SAMPLE_HEX " 49983");
}
FUZZ_TARGET(e2b_address)

static bool parse_e2b_query(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO_JSON json_t *pairs = NULL;
    uint8_t digest[SIGNATURE_DIGEST_BYTES];
    int64_t time;
    if (e2b_parse_time(text, &time) || signature_parse(text, digest))
        return true;
    if (e2b_parse_metadata(text, &pairs, &fuzz_error) < 0)
        return false;
    EXPECT((json_object_size(pairs) > 0) == (*text != '\0'));
    return true;
}

static void seed_e2b_query(void)
{
    SEED("a%2520b=c&k=%25C3%25A9");
    SEED("2026-01-31T12:00:00.1234+01:00");
    SEED("v1_gDv73H8R9a10OdCSX0/JNMqMYLPpmCQAYJY+U68oQjM");
}
FUZZ_TARGET(e2b_query)

static bool list_has(const json_t *cidrs, uint32_t address)
{
    for (size_t i = 0; i < json_array_size(cidrs); i++) {
        struct range range;
        if (cidr_parse(json_string_value(json_array_get(cidrs, i)), &range) == CIDR_IPV4 &&
            range.first <= address && address <= range.last)
            return true;
    }
    return false;
}

/* At the edges of each range, our policy must pass just what E2B's would. */
static void compare_at_edges(const json_t *given, const char *key,
                             const struct network_policy *policy)
{
    const json_t *cidrs = json_object_get(given, key);
    for (size_t i = 0; i < json_array_size(cidrs); i++) {
        struct range range = {0};
        cidr_parse(json_string_value(json_array_get(cidrs, i)), &range);
        const uint32_t edges[] = {range.first - 1, range.first, range.last, range.last + 1};
        for (const uint32_t *at = edges; at < edges + COUNT_OF(edges); at++) {
            bool theirs = list_has(json_object_get(given, "allowOut"), *at) ||
                          !list_has(json_object_get(given, "denyOut"), *at);
            EXPECT(theirs == (policy->mode == NETWORK_ALLOW_ALL ||
                              (list_has(policy->lists[POLICY_ALLOWED], *at) &&
                               !list_has(policy->lists[POLICY_DENIED], *at))));
        }
    }
}

static bool parse_e2b_policy(const uint8_t *bytes, size_t length)
{
    static const struct field fields[] = {E2B_EGRESS_FIELDS, {0}};
    AUTO_JSON json_t *given = NULL;
    AUTO(network_policy_clear) struct network_policy policy = {0};
    if (json_parse(bytes, length, &given, &fuzz_error) < 0 ||
        fields_check(given, fields, NULL, &fuzz_error) < 0 ||
        e2b_read_policy(given, false, &policy, &fuzz_error) < 0)
        return false;
    if (!json_object_get(given, "dnsServers")) {
        compare_at_edges(given, "allowOut", &policy);
        compare_at_edges(given, "denyOut", &policy);
    }
    return true;
}

static void seed_e2b_policy(void)
{
    SEED("{\"allowOut\":[\"11.1.2.3\",\"11.8.0.0/13\"],\"denyOut\":[\"11.0.0.0/8\",\"::/0\"]}");
    SEED("{\"allowOut\":[\"*.example.com\",\"11.0.0.0/8\"],\"denyOut\":[\"0.0.0.0/1\",\"128.0.0.0/"
         "1\"]}");
}
FUZZ_TARGET(e2b_policy)

/*
 * The first byte picks the kind of record. Whatever follows, each path is clean and lies beneath.
 */
static bool parse_file_records(const uint8_t *bytes, size_t length)
{
    static const char *const asked[] = {"/", "/asked", "~/asked"};
    struct reader r = rd_over(bytes, length);
    unsigned choice = rd_u8(&r);
    struct file_decoder decoder = {.expected = RECORD_OWN + choice % 3, .most_depth = 3};
    AUTO_FILE_ENTRY struct file_entry entry = {0};
    char top[PATH_MAX] = "", clean[PATH_MAX];
    TEXT_COPY(decoder.path, asked[choice / 3 % 3]);
    for (ssize_t size;
         (size = file_record_decode(&decoder, r.at, r.left, &entry, &fuzz_error)) > 0;) {
        EXPECT(rd_bytes(&r, (size_t)size));
        if (entry.kind == RECORD_HOME)
            TEXT_COPY(top, entry.path);
        EXPECT(*top && text_after(entry.path, top) && entry.name_at <= strlen(entry.path));
        EXPECT(path_join_clean("/", entry.path, clean, &fuzz_error) < 0 ||
               text_equal(clean, entry.path));
    }
    return !r.failed && r.left == 0;
}

static void seed_file_records(void)
{
    enum { DETAILS_BYTES = 57 };
    static const char home[] = "\x0a\0\0\0\x01\x05\0\0\0/home",
                      entry[] = "\x43\0\0\0\x03\x01\0\0\0\x01\0\0\0a";
    AUTO_BUF struct buf records = {0};
    buf_add_u8(&records, 7);
    buf_add(&records, home, sizeof home - 1);
    for (int i = 0; i < 2; i++) {
        buf_add(&records, entry, sizeof entry - 1);
        buf_add(&records, (char[DETAILS_BYTES]){0}, DETAILS_BYTES);
    }
    fuzz_seed_from(&records);
    SEED("\x02\x05\0\0\0\x01\0\0\0\0\x09\0\0\0\x04\x01\x03\0\0\0a/b\x01\0\0\0\x05");
}
FUZZ_TARGET(file_records)

/* An image that a template's name and tag have made is listed under that template again. */
static bool parse_e2b_reference(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct e2b_reference given, listed;
    char image[IMAGE_NAME_SIZE];
    if (e2b_reference_read_new(text, &given, &fuzz_error) < 0 ||
        e2b_image_name(given.name, *given.tag ? given.tag : E2B_DEFAULT_TAG, image, &fuzz_error) <
            0)
        return false;
    EXPECT(e2b_reference_split(image, &listed) && text_equal(listed.name, given.name));
    EXPECT(!*listed.tag || text_equal(listed.tag, given.tag));
    return true;
}

static void seed_e2b_reference(void)
{
    SEED("team/app:v1.2");
}
FUZZ_TARGET(e2b_reference)
