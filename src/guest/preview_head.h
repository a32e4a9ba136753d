/*
 * preview_head.h: the head of an HTTP/1.1 message, on its way between a visitor and a guest.
 *
 * Trust: neither side is trusted. A head is parsed strictly and written anew, so the next reader
 *        cannot understand it differently from us.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

enum { PREVIEW_MAX_HEAD = 64 << 10, PREVIEW_MAX_HOST = 256 };

#define BODY_UNTIL_CLOSE UINT64_MAX

struct preview_request {
    char host[PREVIEW_MAX_HOST]; /* in lower case, without a port */
    bool wants_websocket;
    uint64_t body_length;
};

/*
 * Whether a head that was not whole at `seen` bytes is worth parsing now. This looks only at the
 * new bytes, so a head that comes a byte at a time costs no more than its length.
 */
bool preview_head_may_end(const struct buf *bytes, size_t seen);

/*
 * Both append the head that `bytes` start with, rewritten, to `out`. They return its size, 0 if it
 * is not whole yet, or -EBADMSG.
 */
ssize_t preview_rewrite_request(const void *bytes, size_t length, struct preview_request *request,
                                struct buf *out);
ssize_t preview_rewrite_response(const void *bytes, size_t length, bool wants_websocket,
                                 unsigned *status, struct buf *out);
