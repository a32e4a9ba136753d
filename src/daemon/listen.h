/* listen.h: the daemon's listening sockets. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/err.h"

struct listener {
    int fd;
    char host[256]; /* as it goes into a URL; empty until it is resolved */
    unsigned port;  /* once it is open, the real one, if 0 was asked for */
    bool loopback;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
};

/* `address` is HOST:PORT or [IPV6]:PORT. Nothing listens yet. */
int listener_resolve(const char *address, struct listener *out, struct err *e);
int listener_open(struct listener *listener, struct err *e);
/* Takes a socket that listens already. */
int listener_adopt(struct listener *listener, int fd, struct err *e);

/* Replaces the socket that an earlier daemon left. Returns the descriptor. */
int listen_in_directory(int dir_fd, const char *name, struct err *e);
