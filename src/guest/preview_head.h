/*
 * preview_head.h: how a head is rewritten on its way between a client and an exposed port.
 *
 * Trust: neither side is trusted. A connection carries one request, and a response loses whatever
 *        would reach beyond its sandbox.
 */
#pragma once

#include "http/head.h"

enum { PREVIEW_MAX_HOST = 256 };

struct preview_request {
    char host[PREVIEW_MAX_HOST]; /* in lower case, without a port */
    bool wants_websocket;
    uint64_t body_length; /* HTTP_UNKNOWN_LENGTH: until the client closes */
};

/*
 * Both append the head that `bytes` start with, rewritten, to `out`. They return its size, 0 if it
 * is not whole yet, or -EBADMSG.
 */
ssize_t preview_rewrite_request(const void *bytes, size_t length, struct preview_request *request,
                                struct buf *out);
ssize_t preview_rewrite_response(const void *bytes, size_t length, bool wants_websocket,
                                 unsigned *status, struct buf *out);
