/*
 * listener.h: accepts the relay's connections.
 *
 * libmicrohttpd drops a client of another protocol without a word to us, and its reports would go
 * missing unnoticed. So each connection's first bytes are looked at here before it is handed on.
 */
#pragma once

#include "audit/mark/relay.h"

/* `address` is HOST:PORT, where port 0 picks one. Returns the socket, and appends its URL. */
int relay_listen(const char *address, struct buf *url, struct err *e);

/* Accepts connections until `stop_fd` can be read. */
int relay_accept(struct relay *relay, int listener, int stop_fd, struct err *e);
