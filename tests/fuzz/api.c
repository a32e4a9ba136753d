/* What the HTTP server reads before it knows the caller, and what another host answers it. */
#include <sys/param.h>

#include "api/router.h"
#include "proxy/peer_answer.h"
#include "tests/fuzz/fuzz.h"

/* The input is "METHOD TARGET", matched against the daemon's real routes. */
static bool parse_route(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *line = fuzz_text(bytes, length);
    char *target = line;
    const char *method = strsep(&target, " ");
    struct route_match match = {0};
    const unsigned for_tenants = 1u << ACCESS_PUBLIC | 1u << ACCESS_READ | 1u << ACCESS_WRITE;
    if (!target)
        return false;
    int result = router_match(method, target, for_tenants, &match, &fuzz_error);
    AUTO_FREE char *parts = match.text;
    if (result < 0) {
        EXPECT(fuzz_error.reason); /* never our own failure */
        return false;
    }
    const struct route *route = match.route;
    EXPECT(parts && for_tenants & 1u << route->access);
    EXPECT(text_equal(method, route->method) ||
           (text_equal(method, "HEAD") && text_equal(route->method, "GET")));
    const char *name = route_match_param(&match, "name");
    EXPECT(!name == !strstr(route->pattern, "{name}"));
    AUTO_JSON json_t *as_json = json_string(name ? name : "none");
    EXPECT(json_string_length(as_json) > 0); /* so it is UTF-8, and not empty */
    return true;
}

static void seed_route(void)
{
    SEED("HEAD /health");
    SEED("GET /api/v2/sandboxes/a%2Fb%C3%A9?resume=true&projectId=%41");
    SEED("POST /v2/sandboxes/work/fork");
    SEED("GET /v2/sandboxes/sessions/" SAMPLE_ID(ID_SESSION) "/cmd/c/logs");
}
FUZZ_TARGET(route)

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

/* Returns the status of a whole answer, or 0. */
static unsigned read_answer(struct wire wire, struct buf *body)
{
    AUTO_FREE struct peer_answer *answer = calloc(1, sizeof *answer);
    EXPECT(answer);
    answer->receive = receive_piece;
    answer->state = &wire;
    ssize_t count;
    do {
        count = peer_answer_read_head(answer);
    } while (count == -EAGAIN);
    if (count < 0)
        return 0;
    const struct peer_head *head = &answer->head;
    for (size_t i = 0; i < head->header_count; i++)
        EXPECT(!strpbrk(head->headers[i].name, ":\r\n") &&
               !strpbrk(head->headers[i].value, "\r\n"));
    char piece[100];
    while ((count = peer_answer_read_body(answer, piece, sizeof piece)) > 0 || count == -EAGAIN)
        buf_add(body, piece, (size_t)MAX(count, 0));
    EXPECT(count < 0 || head->length == UINT64_MAX || head->length == body->length);
    return count == 0 ? head->status : 0;
}

/* How the network happens to cut the bytes up must make no difference. */
static bool parse_peer_answer(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf at_once = {0}, in_pieces = {0};
    unsigned status = read_answer((struct wire){bytes, length, .piece = SIZE_MAX}, &at_once);
    EXPECT(status == read_answer((struct wire){bytes, length, .piece = 3}, &in_pieces));
    EXPECT(same_bytes(&at_once, in_pieces.bytes, in_pieces.length));
    return status != 0;
}

static void seed_peer_answer(void)
{
    SEED("HTTP/1.1 404 Not Found\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}");
    SEED("HTTP/1.1 200 OK\r\nTransfer-Encoding: "
         "chunked\r\n\r\n2\r\nhi\r\nA\r\n0123456789\r\n0\r\n\r\n");
}
FUZZ_TARGET(peer_answer)

static size_t allocated;

/* What glibc takes for it: a header of 8 bytes, in steps of 16, and at least 32. */
static void *counted_malloc(size_t size)
{
    allocated += MAX(32, (size + 8 + 15) / 16 * 16);
    return malloc(size);
}

static size_t count_values(json_t *value)
{
    size_t count = 1, index;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item)
        count += count_values(item);
    json_object_foreach (value, key, item)
        count += 1 + count_values(item);
    return count;
}

/* The cost that a project is charged must cover what the parser takes, but for its fixed part. */
static bool parse_json_size(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *parsed = NULL;
    size_t cost;
    if (json_check_size(bytes, length, &cost, &fuzz_error) < 0)
        return false;
    json_set_alloc_funcs(counted_malloc, free);
    allocated = 0;
    int result = json_parse(bytes, length, &parsed, &fuzz_error);
    /* The count includes the smaller buffers that a growing one has left behind and freed. */
    EXPECT(allocated <= 2 * cost + 256);
    EXPECT(result < 0 || count_values(parsed) * 128 <= cost);
    return result == 0;
}

static void seed_json_size(void)
{
    SEED("{\"a\": [{}, {}, [[]], \"\", \"\\\"[{\\\\\", 1.5, null], \"b\": {\"c\": true}}");
}
FUZZ_TARGET(json_size)
