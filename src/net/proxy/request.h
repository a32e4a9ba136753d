/*
 * request.h: reads one of a guest's HTTP requests, with llhttp.
 *
 * Trust: the bytes may be anything. None is passed on as it came: rewrite.h writes the head anew,
 *        and the body is framed anew here, so a server cannot mistake where the request ends.
 */
#pragma once

#include <llhttp.h>
#include <sys/types.h>

#include "net/request_match.h"

struct guest_request {
    llhttp_t parser;
    size_t head_bytes, header_parts;
    struct buf *body;
    bool has_head, has_ended;
    char body_tail[4];
    bool may_hide_request; /* its body has the word with which a request's first line ends */

    /* These are set once it has its head. */
    const char *method;
    struct buf target, headers; /* as they were sent; the latter as pairs */
    struct buf path, query;     /* as a match sees them */
    uint64_t length;            /* of a body that is not chunked */
    bool has_length, is_chunked, keeps_alive, expects_continue, wants_websocket;
};

static inline bool guest_request_has_body(const struct guest_request *request)
{
    return request->is_chunked || request->length > 0;
}

/* The request must not move from here on. */
void guest_request_init(struct guest_request *request);
void guest_request_free(struct guest_request *request);

/*
 * Reads up to the end of the head, or in a later call to the end of the body, which it appends to
 * `body` with its framing. Returns how many bytes it used. It fails with -EBADMSG, with -EMSGSIZE
 * for a head past the limits, or with -EPERM for a method that is never passed on.
 */
ssize_t guest_request_read(struct guest_request *request, const char *bytes, size_t length,
                           struct buf *body, struct err *e);

/* Fails with -EXDEV unless the Host is the server name, with no other port than the one dialled. */
int guest_request_check_host(const struct guest_request *request, const char *name, uint16_t port,
                             struct err *e);
