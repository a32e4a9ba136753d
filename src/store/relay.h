/*
 * relay.h: a remote store, served to confined processes that hold no credential.
 *
 * A share is a socket on which each one-byte message asks for a channel. A channel is a stream
 * socket with a thread behind it, and carries one operation or the life of one writer. An open
 * object is only a key, a version and a size on the client's side, so it costs the server nothing.
 *
 * Trust: none in the client. Each key is checked against the share's prefix, descriptors are never
 *        accepted, and a share holds at most RELAY_MAX_CHANNELS threads, each with one buffer.
 */
#pragma once

#include "base/units.h"
#include "store/cache.h"

#define RELAY_MAX_CHANNELS 32
#define RELAY_MAX_READ (8 * MIB)

enum relay_operation {
    RELAY_OPEN,
    RELAY_READ, /* the bytes follow a good reply */
    RELAY_DISTRUST,
    RELAY_CREATE, /* is followed only by the next two */
    RELAY_WRITE,  /* the bytes follow the request */
    RELAY_COMMIT,
};

/* These go over the socket as they are. A change to them raises DISK_VERSION. */
struct relay_request {
    uint64_t operation, offset, length, size;
    char key[STORE_KEY_SIZE], version[STORE_VERSION_SIZE];
};

struct relay_reply {
    int64_t code;
    uint64_t size;
    char version[STORE_VERSION_SIZE], text[512];
};

/* Writes like io_write, but a peer that has gone is an error and not a signal. */
int relay_send(int socket, const void *bytes, size_t length);

struct store_relay;
int relay_open(struct store *store, struct cache *cache, struct store_relay **out, struct err *e);
/* Serves a copy of the socket as a share, until its other end is closed. */
int relay_serve(struct store_relay *relay, const char *prefix, bool writable, int socket,
                struct err *e);
/* Disconnects every share and waits for its threads. */
void relay_close(struct store_relay *relay);
