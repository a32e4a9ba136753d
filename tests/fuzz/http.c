/* What arrives over HTTP from a visitor, from a server in a guest, and from an object store. */
#include "guest/preview_head.h"
#include "store/xml.h"
#include "tests/fuzz/fuzz.h"

static void expect_strict_lines(const struct buf *head)
{
    for (const char *at = head->bytes; at < head->bytes + head->length; at++)
        EXPECT(*at && (*at == '\r') == (at[1] == '\n'));
    EXPECT(strstr(head->bytes, "\r\n\r\n") == head->bytes + head->length - 4);
}

/* Whoever reads the rewritten head must understand it as we did, so rewriting again changes
 * nothing. */
static bool parse_preview_request(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf once = {0}, twice = {0};
    struct preview_request first, second;
    if (preview_rewrite_request(bytes, length, &first, &once) <= 0)
        return false;
    expect_strict_lines(&once);
    /* The fields that we add may take it past the limit. */
    if (preview_rewrite_request(once.bytes, once.length, &second, &twice) > 0)
        EXPECT(same_bytes(&once, twice.bytes, twice.length) &&
               text_equal(first.host, second.host) && first.body_length == second.body_length);
    return true;
}

static void seed_preview_request(void)
{
    SEED("POST /a HTTP/1.1\r\nHost: A.test:80\r\nContent-Length: 2\r\nKeep-Alive: 1\r\n\r\nhi");
    SEED("GET / HTTP/1.0\nhost:a\nUpgrade: websocket\nTransfer-Encoding: chunked\n\n");
}
FUZZ_TARGET(preview_request)

static bool parse_preview_response(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf head = {0};
    unsigned status;
    if (preview_rewrite_response(bytes, length, true, &status, &head) <= 0)
        return false;
    expect_strict_lines(&head);
    EXPECT(status >= 100 && status <= 999 && !strcasestr(head.bytes, "\nX-Accel-Redirect:"));
    for (const char *at = head.bytes; (at = strcasestr(at, "\nSet-Cookie:"));) {
        for (; *at != '\r'; at++)
            EXPECT(*at != ';' || strncasecmp(at + 1 + strspn(at + 1, " \t"), "domain", 6) != 0);
    }
    return true;
}

static void seed_preview_response(void)
{
    SEED("HTTP/1.1 200 OK\r\nSet-Cookie: a=b; Domain=test; Path=/\r\nX-Accel-Redirect: /\r\n\r\n");
    SEED("HTTP/1.0 101\nUpgrade: websocket\n\n");
}
FUZZ_TARGET(preview_response)

static bool parse_s3_xml(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *document = NULL;
    buf_add(&text, bytes, length);
    if (xml_parse(&text, &document, &fuzz_error) < 0)
        return false;
    EXPECT(json_object_size(document) == 1);
    const char *key = xml_text(xml_child(xml_child(document, "List"), "Contents"), "Key");
    EXPECT(!key || strlen(key) <= 3 * length);
    return true;
}

static void seed_s3_xml(void)
{
    SEED("<?xml version=\"1.0\"?><List xmlns=\"a\"><Contents><Key>a&amp;b</Key><Size>1</Size>"
         "</Contents><Contents><Key><![CDATA[c]]></Key></Contents><Next/></List>");
}
FUZZ_TARGET(s3_xml)
