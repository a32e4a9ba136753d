/*
 * websocket.h: either end of a WebSocket, after its handshake, for a poll loop. Nothing blocks.
 *
 * Threads: not shared.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

#define WEBSOCKET_MAX_MESSAGE (2u << 20)
/* Proxies commonly close a connection that is idle for 60 s, and some after 30 s. */
#define WEBSOCKET_PING_EVERY_MS 20000

struct websocket_peer {
    void *state;
    /* Each returns a count, -EAGAIN, or another negative errno. 0 bytes received is the end. */
    ssize_t (*receive)(void *state, void *out, size_t size);
    ssize_t (*send)(void *state, const void *bytes, size_t length);
    void (*on_message)(void *state, bool is_text, const void *bytes, size_t length);
};

struct websocket;

/* NULL if memory ran out. */
struct websocket *websocket_new(struct websocket_peer peer, bool is_client);
void websocket_free(struct websocket *socket);
DEFINE_DROP(struct websocket *, websocket_free)

/* These queue; websocket_pump sends. */
void websocket_send_bytes(struct websocket *socket, const void *bytes, size_t length);
/* Takes `message`. */
void websocket_send_json(struct websocket *socket, json_t *message);
void websocket_close(struct websocket *socket);
/* Returns whether the queue is short enough for more. */
bool websocket_has_room(const struct websocket *socket);

/* Receives, sends and pings as far as it can now. Returns false once the connection has ended. */
bool websocket_pump(struct websocket *socket);
/* These return the events to poll for, and the longest wait in milliseconds. */
short websocket_events(const struct websocket *socket);
int websocket_timeout(const struct websocket *socket);

/* Appends the Sec-WebSocket-Accept that answers a Sec-WebSocket-Key. */
void websocket_accept_key(struct buf *out, const char *key);
