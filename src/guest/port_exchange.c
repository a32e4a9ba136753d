#include "guest/port_exchange.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "guest/guest.h"
#include "guest/hearsay_bytes.h"
#include "guest/preview_head.h"
#include "http/response_reader.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * SECOND_MS,
    SEND_TIMEOUT_MS = MINUTE_MS,
    RESPONSE_TIMEOUT_MS = 5 * MINUTE_MS,
    IDLE_TIMEOUT_MS = HOUR_MS,
    MAX_INTERIM_HEADS = 64,
    OWN_FIELDS = HTTP_OWN_FRAMING | HTTP_OWN_DATE,
};

struct port_exchange {
    struct guest_hold hold;
    struct stream *tunnel;
    struct hearsay *said; /* received, and not passed on yet */
    struct response_reader response;
    bool has_stopped_reading;
    int64_t give_up_at;
};

/* Waits up to a second for more. Returns a count, 0 at the end, or a negative errno. */
static ssize_t await_more(struct port_exchange *exchange, struct err *e)
{
    int64_t now = clock_steady_ms();
    if (now >= exchange->give_up_at)
        return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT, "the port did not answer");
    return stream_read(exchange->tunnel, exchange->said, WIRE_MAX_DATA, now + SECOND_MS, e);
}

static ssize_t receive(void *state, void *out, size_t size)
{
    struct port_exchange *exchange = state;
    struct err e;
    ssize_t count = hearsay_length(exchange->said) ? 1 : await_more(exchange, &e);
    if (count <= 0)
        return count;
    exchange->give_up_at = clock_steady_ms() + IDLE_TIMEOUT_MS;
    return (ssize_t)hearsay_take(exchange->said, out, size);
}

int port_exchange_open(struct guest_hold hold, uint16_t port, struct port_exchange **out,
                       struct err *e)
{
    AUTO(port_exchange_close_drop) struct port_exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange) {
        hold.release(hold.state);
        return err_no_memory(e);
    }
    exchange->hold = hold;
    exchange->response.receive = receive;
    exchange->response.state = exchange;
    if (!(exchange->said = hearsay_new()))
        return err_no_memory(e);
    const struct task_spec task = {.kind = OPEN_TUNNEL,
                                   .flags = OPEN_WITH_INPUT | OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                                   .port = port,
                                   .is_polled = true,
                                   .failure_reason = REFUSED_PORT_CLOSED,
                                   .start_by = clock_steady_ms() + CONNECT_TIMEOUT_MS};
    if (stream_open(hold.guest, &task, &exchange->tunnel, e) < 0)
        return err_code(e);
    *out = TAKE(exchange);
    return 0;
}

void port_exchange_close(struct port_exchange *exchange)
{
    stream_close_drop(&exchange->tunnel);
    hearsay_free(exchange->said);
    http_head_free(&exchange->response.head);
    exchange->hold.release(exchange->hold.state);
    free(exchange);
}

static void close_exchange(void *exchange)
{
    port_exchange_close(exchange);
}

void port_exchange_send(struct port_exchange *exchange, const void *bytes, size_t length)
{
    struct err e;
    exchange->has_stopped_reading =
        exchange->has_stopped_reading ||
        stream_write(exchange->tunnel, STREAM_APPEND, bytes, length, SEND_TIMEOUT_MS, &e) < 0;
}

static int refuse_as_not_http(struct err *e)
{
    return err_refuse(e, -EPIPE, REFUSED_BAD_GATEWAY, "the port did not answer in HTTP");
}

/* Gives the next head, rewritten, and returns its status. */
static int read_head(struct port_exchange *exchange, const struct request *request,
                     bool wants_websocket, struct buf *out, struct err *e)
{
    struct hearsay *said = exchange->said;
    for (size_t seen = 0;;) {
        const struct buf bytes = {(char *)hearsay_bytes(said), .length = hearsay_length(said)};
        unsigned status = 0;
        ssize_t size =
            bytes.length > seen && http_head_may_end(&bytes, seen)
                ? preview_rewrite_response(bytes.bytes, bytes.length, wants_websocket, &status, out)
                : 0;
        if (size != 0) {
            hearsay_skip(said, (size_t)size);
            return size < 0 ? refuse_as_not_http(e) : (int)status;
        }
        seen = bytes.length;
        if (request_is_abandoned(request))
            return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the client has gone");
        ssize_t count = await_more(exchange, e);
        if (count <= 0 && count != -EAGAIN)
            return count == 0 ? refuse_as_not_http(e) : (int)count;
    }
}

static int read_final_head(struct port_exchange *exchange, const struct request *request,
                           bool wants_websocket, struct err *e)
{
    struct response_reader *response = &exchange->response;
    AUTO_BUF struct buf text = {0};
    int status = 100;
    exchange->give_up_at = clock_steady_ms() + RESPONSE_TIMEOUT_MS;
    for (int heads = 0; status < 200 && status != 101; heads++) {
        buf_truncate(&text, 0);
        status = heads > MAX_INTERIM_HEADS
                     ? refuse_as_not_http(e)
                     : read_head(exchange, request, wants_websocket, &text, e);
        if (status < 0 || buf_check(&text, e) < 0)
            return err_code(e);
    }
    response->length = HTTP_UNKNOWN_LENGTH;
    if (http_parse_response(text.bytes, text.length, &response->head) <= 0 ||
        !http_head_framing(&response->head, &response->is_chunked, &response->length))
        return refuse_as_not_http(e);
    response->left = response->is_chunked ? 0 : response->length;
    exchange->give_up_at = clock_steady_ms() + IDLE_TIMEOUT_MS;
    return 0;
}

/* A body with no length and no chunks ends with its connection. */
static ssize_t read_body(void *state, void *out, size_t size)
{
    struct response_reader *response = &((struct port_exchange *)state)->response;
    bool is_framed = response->is_chunked || response->length != HTTP_UNKNOWN_LENGTH;
    return (is_framed ? response_read_body : response_read_raw)(response, out, size);
}

/* These two return how many bytes they moved, or -1 once their direction has ended. */
static ssize_t pass_to_guest(struct port_exchange *exchange, int socket, struct buf *pending)
{
    char chunk[WIRE_MAX_DATA];
    stream_feed(exchange->tunnel, pending);
    ssize_t count = pending->length ? -1 : recv(socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (count <= 0)
        return pending->length || (count < 0 && errno == EAGAIN) ? 0 : -1;
    buf_add(pending, chunk, (size_t)count);
    return pending->failed ? -1 : count;
}

static ssize_t pass_to_client(struct port_exchange *exchange, int socket)
{
    struct err e;
    struct hearsay *said = exchange->said;
    ssize_t count =
        hearsay_length(said) ? 1 : stream_read(exchange->tunnel, said, WIRE_MAX_DATA, 0, &e);
    if (count <= 0)
        return count == -EAGAIN ? 0 : -1;
    count = send(socket, hearsay_bytes(said), hearsay_length(said), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN ? 0 : -1;
    hearsay_skip(said, (size_t)count);
    return count;
}

static void join(void *state, int socket, const void *early, size_t early_length)
{
    struct port_exchange *exchange = state;
    AUTO_BUF struct buf pending = {0};
    buf_add(&pending, early, early_length);
    while (clock_steady_ms() < exchange->give_up_at && !guest_is_gone(exchange->hold.guest)) {
        ssize_t inward = pass_to_guest(exchange, socket, &pending),
                outward = pass_to_client(exchange, socket);
        if (inward < 0 || outward < 0)
            return;
        if (inward || outward) {
            exchange->give_up_at = clock_steady_ms() + IDLE_TIMEOUT_MS;
            continue;
        }
        struct pollfd client = {.fd = socket,
                                .events = (short)((pending.length ? 0 : POLLIN) |
                                                  (hearsay_length(exchange->said) ? POLLOUT : 0))};
        stream_poll(exchange->tunnel, &client, 1, SECOND_MS);
        if (client.revents & (POLLHUP | POLLERR))
            return;
    }
}

int port_exchange_reply(struct port_exchange *taken, struct request *request, bool wants_websocket,
                        struct err *e)
{
    AUTO(port_exchange_close_drop) struct port_exchange *exchange = taken;
    const char *headers[2 * HTTP_MAX_FIELDS + 1] = {NULL};
    if (read_final_head(exchange, request, wants_websocket, e) < 0)
        return err_code(e);
    const struct response_reader *response = &exchange->response;
    const struct http_head *head = &response->head;
    for (size_t i = 0, kept = 0; i < head->count; i++) {
        if (!http_field_passes(head->fields[i].name, OWN_FIELDS))
            continue;
        headers[kept++] = head->fields[i].name;
        headers[kept++] = head->fields[i].value;
    }
    if (head->status == 101)
        return reply_upgrade(request, headers,
                             (struct upgrade_handler){TAKE(exchange), join, close_exchange}, e);
    return reply_relayed(request, head->status, headers,
                         response->is_chunked ? LENGTH_UNKNOWN : response->length,
                         (struct body_source){TAKE(exchange), read_body, close_exchange}, e);
}
