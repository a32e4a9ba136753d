/*
 * peer.h: one HTTP/1.1 exchange with another host, read at the caller's own pace.
 *
 * libcurl makes the connection, with TLS for an https address. The framing is done here, because
 * libcurl can neither be pulled from nor hand over an upgraded connection.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

#define PEER_MAX_HEADERS 32

struct peer;

/* -EHOSTUNREACH on any failure to connect. SSL_CERT_FILE replaces the system's authorities. */
int peer_connect(const char *address, struct peer **out, struct err *e);
void peer_close(struct peer *peer);

/* Asked about once a second while the other host keeps us waiting. */
typedef bool peer_patience(void *state);

int peer_send(struct peer *peer, const void *bytes, size_t length, peer_patience *patience,
              void *state);

struct peer_head {
    unsigned status;
    uint64_t length; /* UINT64_MAX unless it was announced */
    size_t header_count;
    struct {
        const char *name, *value;
    } headers[PEER_MAX_HEADERS];
};

/* NULL if there is no well-formed answer. It lasts as long as the peer, and is read only once. */
const struct peer_head *peer_read_head(struct peer *peer, peer_patience *patience, void *state);
/* As a body_source reads. A body that is cut short is an error. */
ssize_t peer_read_body(struct peer *peer, void *out, size_t size);

/* For an upgraded connection. Neither blocks: each gives a count or a negative errno. */
ssize_t peer_try_send(struct peer *peer, const void *bytes, size_t length);
ssize_t peer_try_receive(struct peer *peer, void *out, size_t size);
int peer_socket(const struct peer *peer);
