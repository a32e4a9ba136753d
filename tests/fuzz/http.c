/* What arrives over HTTP from a client, a server in a guest, another host or an object store. */
#include <sys/param.h>

#include "guest/preview_head.h"
#include "http/origin.h"
#include "http/response_reader.h"
#include "proxy/port_token.h"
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

/* However it is offered, a request that is let in has lost the token. */
static bool parse_port_token(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf head = {0};
    AUTO(port_admission_free) struct port_admission admission = {0};
    struct preview_request request;
    if (preview_rewrite_request(bytes, length, &request, &head) <= 0 ||
        port_token_check(&head, "pt_secret", true, &admission, &fuzz_error) < 0)
        return false;
    expect_strict_lines(&admission.head);
    EXPECT(strstr(head.bytes, "pt_secret") && !strstr(admission.head.bytes, "pt_secret"));
    const char *location = text_after(buf_text(&admission.redirect), "Location: /");
    EXPECT(!admission.redirect.length || (location && *location != '/' && *location != '\\'));
    return true;
}

static void seed_port_token(void)
{
    SEED(
        "GET /a?b&firsthand_port_token=pt_secret HTTP/1.1\r\nHost: a\r\nAccept: text/html\r\n\r\n");
    SEED("PUT / HTTP/1.1\nHost: a\nOrigin: http://a\nCookie: b=c; "
         "firsthand_port_token=pt_secret\n\n");
    SEED("GET / HTTP/1.1\nHost: a\nFirsthand-Port-Token: pt_secret\n\n");
}
FUZZ_TARGET(port_token)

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

struct wire {
    const uint8_t *bytes;
    size_t left, piece;
    bool has_paused;
};

/* Gives the bytes in pieces, with nothing ready before each. */
static ssize_t receive_piece(void *state, void *out, size_t size)
{
    struct wire *wire = state;
    wire->has_paused = !wire->has_paused;
    if (wire->has_paused)
        return -EAGAIN;
    size_t count = MIN(MIN(size, wire->piece), wire->left);
    memcpy(out, wire->bytes, count);
    wire->bytes += count;
    wire->left -= count;
    return (ssize_t)count;
}

/* Returns the status of a whole response, or 0. */
static unsigned read_response(struct wire wire, struct buf *body)
{
    struct response_reader reader = {.receive = receive_piece, .state = &wire};
    ssize_t count;
    do {
        count = response_read_head(&reader);
    } while (count == -EAGAIN);
    const struct http_head *head = &reader.head;
    for (size_t i = 0; count == 0 && i < head->count; i++)
        EXPECT(!strpbrk(head->fields[i].name, ":\r\n") && !strpbrk(head->fields[i].value, "\r\n"));
    http_head_free(&reader.head);
    if (count < 0)
        return 0;
    char piece[100];
    while ((count = response_read_body(&reader, piece, sizeof piece)) > 0 || count == -EAGAIN)
        buf_add(body, piece, (size_t)MAX(count, 0));
    EXPECT(count < 0 || reader.length == HTTP_UNKNOWN_LENGTH || reader.length == body->length);
    return count == 0 ? head->status : 0;
}

/* How the network happens to split the bytes must make no difference. */
static bool parse_response_reader(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf at_once = {0}, in_pieces = {0};
    unsigned status = read_response((struct wire){bytes, length, .piece = SIZE_MAX}, &at_once);
    EXPECT(status == read_response((struct wire){bytes, length, .piece = 3}, &in_pieces));
    EXPECT(same_bytes(&at_once, in_pieces.bytes, in_pieces.length));
    return status != 0;
}

static void seed_response_reader(void)
{
    SEED("HTTP/1.1 404 Not Found\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}");
    SEED("HTTP/1.1 200 OK\r\nTransfer-Encoding: "
         "chunked\r\n\r\n2\r\nhi\r\nA\r\n0123456789\r\n0\r\n\r\n");
}
FUZZ_TARGET(response_reader)

/* An origin is written into the console's policy, so it must not be able to add to that. */
static bool parse_web_origin(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *url = fuzz_text(bytes, length);
    char text[ORIGIN_TEXT_SIZE];
    struct web_origin first, second;
    if (!origin_parse(url, &first))
        return false;
    EXPECT(!strpbrk(origin_format(text, &first), " \t\r\n;,'*@\\?#"));
    EXPECT(origin_parse(text, &second) && origin_equal(&first, &second));
    EXPECT(!origin_is_loopback(&first) || text_equal(first.name, "localhost") ||
           text_after(first.name, "127.") || *first.name == '[');
    return true;
}

static void seed_web_origin(void)
{
    SEED("https://Console.example:443/");
    SEED("http://127.0.0.1:7420");
    SEED("http://[::ffff:127.0.0.1]");
}
FUZZ_TARGET(web_origin)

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
