/* listen.h: the daemon's listening sockets. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

struct listener {
    int fd;
    char host[256]; /* as it goes into a URL */
    unsigned port;  /* the real one, if 0 was asked for */
    bool loopback;
};

/* `address` is HOST:PORT or [IPV6]:PORT. */
int listen_tcp(const char *address, struct listener *out, struct err *e);
/* Replaces the socket that an earlier daemon left. Returns the descriptor. */
int listen_in_directory(int dir_fd, const char *name, struct err *e);
