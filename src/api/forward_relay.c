#include "api/forward_relay.h"

#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "api/peer.h"
#include "api/relay.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/service.h"

#define LEASE_CHECK_MS (2 * SECOND_MS)
#define ANY_UPLOAD (UINT64_C(1) << 62) /* the other host has the route's real limit */
#define TUNNEL_BUFFER_BYTES 16384

struct hop {
    struct service *service;
    struct destination destination;
    struct peer *peer;
    const struct request *request; /* until it has been answered */
    int64_t next_lease_check;
    bool chunked;  /* how the upload is framed */
    bool answered; /* ... before the upload had ended */
};

static void hop_close(void *state)
{
    struct hop *hop = state;
    if (hop->peer)
        peer_close(hop->peer);
    free(hop);
}
DEFINE_DROP(struct hop *, hop_close)

/* A paused host keeps its connections open, so only its lease says when to stop waiting. */
static bool is_host_lost(struct hop *hop)
{
    struct node_row node = {0};
    struct err ignored;
    if (clock_steady_ms() < hop->next_lease_check)
        return false;
    hop->next_lease_check = clock_steady_ms() + LEASE_CHECK_MS;
    return row_get(hop->service->db, &node_table, hop->destination.node, &node, &ignored) >= 0 &&
           (node.gone || !*node.id);
}

static bool is_worth_waiting(void *state)
{
    struct hop *hop = state;
    return !request_is_abandoned(hop->request) && !is_host_lost(hop);
}

static int refuse_unanswered(const struct hop *hop, struct err *e)
{
    log_warning("host %s at %s gave no answer", hop->destination.node, hop->destination.address);
    return err_refuse(e, -EAGAIN, "unavailable",
                      "this sandbox's host did not answer; the request may have taken effect");
}

static bool concerns_one_hop(const char *name)
{
    static const char *const names[] = {"Connection", "Content-Length", "Date",
                                        "Expect",     "Keep-Alive",     "Transfer-Encoding"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* A stray carriage return could start a header that the client did not send to us as one. */
static void add_request_header(void *head, const char *name, const char *value)
{
    if (!concerns_one_hop(name) && !strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"))
        buf_format(head, "%s: %s\r\n", name, value);
}

static void write_head(struct hop *hop, const char *forwarded_header, struct buf *out)
{
    const struct request *request = hop->request;
    const struct buf *body = request_raw_body(request);
    const char *announced = request_header(request, "Content-Length");
    buf_format(out, "%s %s HTTP/1.1\r\n", request_method(request), request_target(request));
    request_each_header(request, add_request_header, out);
    /* Not "close": that would let the answer go unframed, and then a cut one would look whole. */
    buf_format(out, FORWARDED_HEADER ": %s\r\nConnection: %s\r\n", forwarded_header,
               request_header(request, "Upgrade") ? "Upgrade" : "keep-alive");
    hop->chunked = !body && !announced;
    if (hop->chunked)
        buf_add_text(out, "Transfer-Encoding: chunked\r\n\r\n");
    else
        buf_format(out, "Content-Length: %llu\r\n\r\n",
                   body ? body->length : strtoull(announced, NULL, 10));
    if (body)
        buf_add(out, body->bytes, body->length);
}

static ssize_t read_answer(void *state, void *out, size_t size)
{
    struct hop *hop = state;
    ssize_t count = peer_read_body(hop->peer, out, size);
    return count == -EAGAIN && is_host_lost(hop) ? -EHOSTDOWN : count;
}

/* One direction of an upgraded connection. */
struct flow {
    char bytes[TUNNEL_BUFFER_BYTES];
    size_t at, length;
};

/* Each takes the outcome of a call that does not block, and says whether the tunnel lives. */
static bool note_received(struct flow *flow, ssize_t count)
{
    flow->at = 0;
    flow->length = count > 0 ? (size_t)count : 0;
    return count > 0 || count == -EAGAIN;
}

static bool note_sent(struct flow *flow, ssize_t count)
{
    flow->at += count > 0 ? (size_t)count : 0;
    flow->length -= count > 0 ? (size_t)count : 0;
    return count >= 0 || count == -EAGAIN;
}

static ssize_t or_errno(ssize_t count)
{
    return count < 0 ? -errno : count;
}

static bool move_up(struct peer *peer, int client, struct flow *up)
{
    if (!up->length &&
        !note_received(up, or_errno(recv(client, up->bytes, sizeof up->bytes, MSG_DONTWAIT))))
        return false;
    return !up->length || note_sent(up, peer_try_send(peer, up->bytes + up->at, up->length));
}

/* Until one side would block: TLS may hold bytes that polling the socket does not show. */
static bool move_down(struct peer *peer, int client, struct flow *down)
{
    for (;;) {
        if (!down->length &&
            !note_received(down, peer_try_receive(peer, down->bytes, sizeof down->bytes)))
            return false;
        if (!down->length)
            return true;
        if (!note_sent(down, or_errno(send(client, down->bytes + down->at, down->length,
                                           MSG_DONTWAIT | MSG_NOSIGNAL))))
            return false;
        if (down->length)
            return true;
    }
}

static bool is_host_alive(void *state)
{
    return !is_host_lost(state);
}

static void run_tunnel(void *state, int client, const void *early, size_t early_length)
{
    struct hop *hop = state;
    struct flow up = {0}, down = {0};
    bool open = peer_send(hop->peer, early, early_length, is_host_alive, hop) == 0;
    while (open && move_down(hop->peer, client, &down) && move_up(hop->peer, client, &up)) {
        struct pollfd sockets[] = {
            {client, (short)((up.length ? 0 : POLLIN) | (down.length ? POLLOUT : 0)), 0},
            {peer_socket(hop->peer),
             (short)((down.length ? 0 : POLLIN) | (up.length ? POLLOUT : 0)), 0},
        };
        if (!sockets[1].events)
            sockets[1].fd = -1;
        if (poll(sockets, COUNT_OF(sockets), (int)LEASE_CHECK_MS) == 0)
            open = !is_host_lost(hop);
        else if (sockets[0].revents & (POLLHUP | POLLERR))
            open = sockets[0].revents & POLLIN;
    }
}

/* Takes the hop. */
static int pass_answer_back(struct hop *taken, struct request *request, struct err *e)
{
    AUTO(hop_close_drop) struct hop *hop = taken;
    const char *headers[2 * PEER_MAX_HEADERS + 1] = {NULL};
    const struct peer_head *head = peer_read_head(hop->peer, is_worth_waiting, hop);
    if (!head)
        return refuse_unanswered(hop, e);
    for (size_t i = 0, kept = 0; i < head->header_count; i++) {
        if (concerns_one_hop(head->headers[i].name))
            continue;
        headers[kept++] = head->headers[i].name;
        headers[kept++] = head->headers[i].value;
    }
    hop->request = NULL;
    if (head->status == 101)
        return reply_upgrade(request, headers,
                             (struct upgrade_handler){TAKE(hop), run_tunnel, hop_close}, e);
    return reply_relayed(request, head->status, headers, head->length,
                         (struct body_source){TAKE(hop), read_answer, hop_close}, e);
}

/* The hop passes from the sink to the answer, and the sink is closed in any case. */
struct upload {
    struct hop *hop;
};

static int pass_upload_on(void *state, const void *bytes, size_t length, struct err *e)
{
    struct hop *hop = ((struct upload *)state)->hop;
    AUTO_BUF struct buf piece = {0};
    if (hop->chunked)
        buf_format(&piece, "%zx\r\n", length);
    buf_add(&piece, bytes, length);
    buf_add_text(&piece, hop->chunked ? "\r\n" : "");
    if (buf_check(&piece, e) < 0)
        return err_code(e);
    if (hop->answered ||
        peer_send(hop->peer, piece.bytes, piece.length, is_worth_waiting, hop) == 0)
        return 0;
    /* A host that refuses a large body answers and hangs up. Its reason is what the client needs.
     */
    hop->answered = peer_read_head(hop->peer, is_worth_waiting, hop);
    return hop->answered ? 0 : refuse_unanswered(hop, e);
}

static int finish_upload(void *state, struct request *request, struct err *e)
{
    struct upload *upload = state;
    if (pass_upload_on(upload, "", 0, e) < 0)
        return err_code(e);
    return pass_answer_back(TAKE(upload->hop), request, e);
}

static void close_upload(void *state)
{
    hop_close_drop(&((struct upload *)state)->hop);
    free(state);
}

int forward_relay(struct request *request, const struct destination *destination,
                  const char *forwarded_header, struct err *e)
{
    AUTO_BUF struct buf head = {0};
    AUTO(hop_close_drop) struct hop *hop = malloc(sizeof *hop);
    if (!hop)
        return err_no_memory(e);
    *hop = (struct hop){.service = request_service(request),
                        .destination = *destination,
                        .request = request,
                        .next_lease_check = clock_steady_ms() + LEASE_CHECK_MS};
    write_head(hop, forwarded_header, &head);
    if (buf_check(&head, e) < 0 || peer_connect(destination->address, &hop->peer, e) < 0)
        return err_code(e);
    if (peer_send(hop->peer, head.bytes, head.length, is_worth_waiting, hop) < 0)
        return refuse_unanswered(hop, e);
    if (request_raw_body(request))
        return pass_answer_back(TAKE(hop), request, e);

    struct upload *upload = malloc(sizeof *upload);
    if (!upload)
        return err_no_memory(e);
    upload->hop = TAKE(hop);
    return request_receive(request,
                           (struct body_sink){upload, pass_upload_on, finish_upload, close_upload},
                           ANY_UPLOAD, e);
}
