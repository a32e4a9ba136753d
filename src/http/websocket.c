#include "http/websocket.h"

#include <openssl/sha.h>
#include <poll.h>
#include <wslay/wslay.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/id.h"

enum { ROOM_BYTES = 64 << 10, ROOM_MESSAGES = 256, MAX_QUEUED_MESSAGES = 1024 };

struct websocket {
    wslay_event_context_ptr context;
    struct websocket_peer peer;
    bool failed, closing;
    int64_t ping_at;
};

/* Each ping queues a pong, so a peer that sends them and never reads must be left unread too. */
static bool may_receive(const struct websocket *socket)
{
    return wslay_event_get_queued_msg_count(socket->context) < MAX_QUEUED_MESSAGES;
}

static ssize_t outcome(const struct websocket *socket, ssize_t count)
{
    if (count > 0)
        return count;
    wslay_event_set_error(socket->context,
                          count == -EAGAIN ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static ssize_t receive(wslay_event_context_ptr context, uint8_t *out, size_t size, int flags,
                       void *owner)
{
    const struct websocket *socket = owner;
    return outcome(socket, may_receive(socket) ? socket->peer.receive(socket->peer.state, out, size)
                                               : -EAGAIN);
}

static ssize_t transmit(wslay_event_context_ptr context, const uint8_t *bytes, size_t length,
                        int flags, void *owner)
{
    const struct websocket *socket = owner;
    return outcome(socket, socket->peer.send(socket->peer.state, bytes, length));
}

static int make_mask(wslay_event_context_ptr context, uint8_t *out, size_t size, void *owner)
{
    random_fill(out, size);
    return 0;
}

static void deliver(wslay_event_context_ptr context,
                    const struct wslay_event_on_msg_recv_arg *message, void *owner)
{
    const struct websocket *socket = owner;
    if (!wslay_is_ctrl_frame(message->opcode))
        socket->peer.on_message(socket->peer.state, message->opcode == WSLAY_TEXT_FRAME,
                                message->msg, message->msg_length);
}

struct websocket *websocket_new(struct websocket_peer peer, bool is_client)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = receive,
                                                           .send_callback = transmit,
                                                           .genmask_callback = make_mask,
                                                           .on_msg_recv_callback = deliver};
    AUTO_FREE struct websocket *socket = calloc(1, sizeof *socket);
    if (!socket || (is_client ? wslay_event_context_client_init : wslay_event_context_server_init)(
                       &socket->context, &callbacks, socket) != 0)
        return NULL;
    socket->peer = peer;
    socket->ping_at = clock_steady_ms() + WEBSOCKET_PING_EVERY_MS;
    wslay_event_config_set_max_recv_msg_length(socket->context, WEBSOCKET_MAX_MESSAGE);
    return TAKE(socket);
}

void websocket_free(struct websocket *socket)
{
    wslay_event_context_free(socket->context);
    free(socket);
}

static void queue(struct websocket *socket, uint8_t opcode, const void *bytes, size_t length)
{
    struct wslay_event_msg message = {.opcode = opcode, .msg = bytes, .msg_length = length};
    socket->failed |= wslay_event_queue_msg(socket->context, &message) == WSLAY_ERR_NOMEM;
}

void websocket_send_bytes(struct websocket *socket, const void *bytes, size_t length)
{
    queue(socket, WSLAY_BINARY_FRAME, bytes, length);
}

void websocket_send_json(struct websocket *socket, json_t *message)
{
    AUTO_BUF struct buf text = {0};
    json_append(&text, message);
    json_decref(message);
    socket->failed |= text.failed;
    queue(socket, WSLAY_TEXT_FRAME, text.bytes, text.length);
}

void websocket_close(struct websocket *socket)
{
    socket->closing = true;
}

bool websocket_has_room(const struct websocket *socket)
{
    return wslay_event_get_queued_msg_length(socket->context) < ROOM_BYTES &&
           wslay_event_get_queued_msg_count(socket->context) < ROOM_MESSAGES;
}

int websocket_timeout(const struct websocket *socket)
{
    int64_t left = socket->ping_at - clock_steady_ms();
    return left > 0 ? (int)left : 0;
}

/* A connection with bytes waiting is not idle, and pings would only pile up behind them. */
static void ping_if_due(struct websocket *socket)
{
    if (websocket_timeout(socket) > 0)
        return;
    socket->ping_at = clock_steady_ms() + WEBSOCKET_PING_EVERY_MS;
    if (!wslay_event_want_write(socket->context))
        queue(socket, WSLAY_PING, "", 0);
}

bool websocket_pump(struct websocket *socket)
{
    wslay_event_context_ptr context = socket->context;
    ping_if_due(socket);
    if (socket->failed || wslay_event_recv(context) != 0 || wslay_event_send(context) != 0)
        return false;
    /* The close is queued last, since wslay lets it overtake the messages that wait. */
    if (socket->closing && !wslay_event_want_write(context))
        wslay_event_queue_close(context, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    return wslay_event_want_read(context) || wslay_event_want_write(context);
}

short websocket_events(const struct websocket *socket)
{
    bool reads = wslay_event_want_read(socket->context) && may_receive(socket);
    return (short)((reads ? POLLIN : 0) | (wslay_event_want_write(socket->context) ? POLLOUT : 0));
}

void websocket_accept_key(struct buf *out, const char *key)
{
    AUTO_BUF struct buf text = {0};
    uint8_t digest[SHA_DIGEST_LENGTH];
    buf_format(&text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    out->failed |= text.failed;
    SHA1((const uint8_t *)buf_text(&text), text.length, digest);
    base64_encode(out, BASE64_STANDARD, digest, sizeof digest);
}
