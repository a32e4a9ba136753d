/* What a sandbox's proxy reads from its guest and from servers, and the log that it writes. */
#include <openssl/ssl.h>
#include <sys/param.h>

#include "guest/network_log.h"
#include "http/head.h"
#include "net/event_log.h"
#include "net/proxy/hello.h"
#include "net/proxy/response.h"
#include "net/proxy/rewrite.h"
#include "tests/fuzz/fuzz.h"

#define NAME "api.example.test"
#define HEAD_FOR(method) method " /a/%62?c=d+e&f HTTP/1.1\r\nHost: " NAME "\r\n"

static bool parse_client_hello(const uint8_t *bytes, size_t length)
{
    char name[DOMAIN_SIZE];
    bool is_decided = hello_read(bytes, length, name);
    EXPECT(!*name || (is_decided && domain_is_valid(name)));
    return *name;
}

static void seed_client_hello(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    BIO *sent = BIO_new(BIO_s_mem());
    char *bytes;
    SSL_set_bio(client, BIO_new(BIO_s_mem()), sent);
    SSL_set_tlsext_host_name(client, NAME);
    SSL_connect(client);
    size_t length = (size_t)BIO_get_mem_data(sent, &bytes);
    fuzz_seed(bytes, length);
    SSL_free(client);
    SSL_CTX_free(context);
}
FUZZ_TARGET(client_hello)

/* Reads in pieces of `step`. Returns the bytes used, or 0 unless it came to a request's end. */
static size_t read_request(struct guest_request *request, const char *bytes, size_t length,
                           size_t step, struct buf *body)
{
    size_t at = 0;
    guest_request_init(request);
    while (!request->has_ended) {
        bool had_head = request->has_head;
        ssize_t used =
            guest_request_read(request, bytes + at, MIN(step, length - at), body, &fuzz_error);
        if (used < 0 || (used == 0 && had_head == request->has_head && !request->has_ended))
            return 0;
        at += (size_t)used;
    }
    return guest_request_check_host(request, NAME, 443, &fuzz_error) < 0 ? 0 : at;
}

static void expect_only(const struct http_head *head, const char *name, const char *wanted)
{
    const char *value;
    EXPECT(http_head_find(head, name, &value) == 1 && text_equal(value, wanted));
}

/* A second parser must find in what is passed on one request, for the name, with our header. */
static void expect_one_request(const struct buf *passed, size_t head_size, size_t body_size)
{
    AUTO_HTTP_HEAD struct http_head head = {0};
    AUTO(guest_request_free) struct guest_request again = {0};
    AUTO_BUF struct buf body = {0};
    bool is_chunked;
    uint64_t length = 0;
    EXPECT(http_parse_request(passed->bytes, passed->length, &head) == (ssize_t)head_size);
    expect_only(&head, "Host", NAME);
    expect_only(&head, "Key", "secret");
    EXPECT(http_head_framing(&head, &is_chunked, &length) && (is_chunked || length == body_size));
    EXPECT(read_request(&again, passed->bytes, passed->length, SIZE_MAX, &body) == passed->length);
}

static bool parse_guest_request(const uint8_t *bytes, size_t length)
{
    AUTO(guest_request_free) struct guest_request request = {0};
    AUTO_BUF struct buf body = {0}, added = {0}, passed = {0};
    if (!read_request(&request, (const char *)bytes, length, 1 + length % 61, &body))
        return false;
    for (struct pair pair = {0}; pair_next(&request.query, &pair);)
        EXPECT(pair.value < request.query.bytes + request.query.length);
    rewrite_add_header(&added, "Key", "secret");
    rewrite_request(&request, &(struct destination_server){NAME, 443, ""}, &added, &passed);
    size_t head_size = passed.length;
    buf_add(&passed, buf_text(&body), body.length);
    if (request.header_parts < HTTP_MAX_FIELDS) /* Our own headers could pass the limit. */
        expect_one_request(&passed, head_size, body.length);
    return true;
}

static void seed_guest_request(void)
{
    SEED(HEAD_FOR("GET") "key: mine\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    SEED(HEAD_FOR("PUT") "Content-Length: 3\r\nExpect: 100-continue\r\n\r\nabcGET");
    SEED(HEAD_FOR("POST") "Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nab\r\n0\r\nKey: c\r\n\r\n");
}
FUZZ_TARGET(guest_request)

static bool parse_server_response(const uint8_t *bytes, size_t length)
{
    const struct guest_request request = {.wants_websocket = length % 2};
    struct server_response response;
    server_response_init(&response, &request);
    for (size_t at = 0; at < length && !response.has_ended;) {
        size_t piece = MIN(1 + length % 61, length - at);
        ssize_t used =
            server_response_follow(&response, (const char *)bytes + at, piece, &fuzz_error);
        if (used < 0)
            return false;
        EXPECT(used > 0 && (size_t)used <= piece);
        at += (size_t)used;
    }
    EXPECT(!response.has_ended || response.status >= 200 || request.wants_websocket);
    return response.has_ended;
}

static void seed_server_response(void)
{
    SEED("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    SEED("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n");
}
FUZZ_TARGET(server_response)

/* A helper that was taken over can write anything, and the log must still be JSON. */
static bool parse_network_log(const uint8_t *bytes, size_t length)
{
    static struct event_log log;
    size_t half = MIN(length / 2, 2 * sizeof(struct event_slot));
    memset(&log.requests, 0, 4 * sizeof(struct event_slot));
    memset(&log.refusals, 0, 4 * sizeof(struct event_slot));
    memcpy(&log.requests.slots[1].event, bytes, half);
    log.requests.added = log.requests.slots[1].number = 1;
    memcpy(&log.refusals, bytes + half, half);
    AUTO_JSON json_t *decoded = network_log_decode(&log);
    AUTO_BUF struct buf text = {0};
    json_append(&text, decoded);
    EXPECT(decoded && !text.failed);
    return json_array_size(json_object_get(decoded, "events")) > 0;
}

static void seed_network_log(void)
{
    const struct network_event both[2] = {
        {.kind = EVENT_REQUEST_FAILED, .name = NAME, .method = "GET", .path = "/\xff"}, {.at = 1}};
    fuzz_seed(both, sizeof both);
}
FUZZ_TARGET(network_log)
