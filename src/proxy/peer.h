/*
 * peer.h: one HTTP/1.1 exchange with another host, read at the caller's own pace.
 *
 * libcurl makes the connection, with TLS for an https address. The framing is our own, because
 * libcurl can neither be pulled from nor hand over an upgraded connection.
 */
#pragma once

#include <sys/types.h>

#include "api/request.h"
#include "cluster/placement.h"
#include "proxy/peer_answer.h"

struct peer;

/* -EHOSTUNREACH on any failure to connect. SSL_CERT_FILE replaces the system's authorities. */
int peer_connect(struct service *service, const struct destination *destination, struct peer **out,
                 struct err *e);
void peer_close(struct peer *peer);
DEFINE_DROP(struct peer *, peer_close)

/* A paused host keeps its connections open, so every wait here ends once its lease has run out. */
bool peer_is_lost(struct peer *peer);
/* Until it is called with NULL, waits also end when this request's client hangs up. */
void peer_wait_for(struct peer *peer, const struct request *request);

int peer_send(struct peer *peer, const void *bytes, size_t length);

/* NULL if there is no well-formed answer. It lasts as long as the peer, and is read only once. */
const struct peer_head *peer_read_head(struct peer *peer);
/* As a body_source reads. A body that is cut short is an error. */
ssize_t peer_read_body(struct peer *peer, void *out, size_t size);

enum tunnel_end {
    TUNNEL_ENDS_WITH_EITHER,
    TUNNEL_ENDS_WITH_PEER, /* a client that has finished sending still gets the answer */
};

/* After a 101: joins it to `client` until it ends, or `stop_fd` (or -1) is readable. */
void peer_tunnel(struct peer *peer, int client, int stop_fd, enum tunnel_end end);

/* For the tunnel. Neither blocks: each gives a count or a negative errno. */
ssize_t peer_try_send(struct peer *peer, const void *bytes, size_t length);
ssize_t peer_try_receive(struct peer *peer, void *out, size_t size);
/* A half-close. Under TLS it does nothing, since the other host would then stop sending too. */
void peer_end_sending(struct peer *peer);
int peer_socket(const struct peer *peer);
