/*
 * peer.h: one HTTP/1.1 exchange with another host, read at the caller's own pace.
 *
 * libcurl makes the connection, with TLS for an https address. The framing is our own, because
 * libcurl can neither be pulled from nor hand over an upgraded connection. A paused host keeps its
 * connections open, so every wait here ends once that host's lease has run out.
 */
#pragma once

#include "cluster/placement.h"
#include "http/request.h"
#include "http/response_reader.h"

struct peer;

/* Any failure to connect is -EHOSTUNREACH. SSL_CERT_FILE replaces the system's authorities. */
int peer_connect(struct service *service, const struct destination *destination, struct peer **out,
                 struct err *e);
void peer_close(struct peer *peer);
DEFINE_DROP(struct peer *, peer_close)

/* Makes waits also end when this request's client hangs up, until it is called with NULL. */
void peer_wait_for(struct peer *peer, const struct request *request);

int peer_send(struct peer *peer, const void *bytes, size_t length);

/* Returns the response, with its head read, or NULL if there is no well-formed one. */
const struct response_reader *peer_read_head(struct peer *peer);
/* Reads as a body_source does. A truncated body is an error. */
ssize_t peer_read_body(struct peer *peer, void *out, size_t size);

enum tunnel_end {
    TUNNEL_ENDS_WITH_EITHER,
    TUNNEL_ENDS_WITH_PEER, /* a client that has finished sending still gets the response */
};

/*
 * Follows a 101. Sends the `early` bytes that were already read from `client`, and then copies both
 * ways until the tunnel ends or `stop_fd`, which may be -1, is readable.
 */
void peer_tunnel(struct peer *peer, int client, const void *early, size_t early_length, int stop_fd,
                 enum tunnel_end end);
