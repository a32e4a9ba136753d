/* rewrite.h: the heads that the proxy writes: a request to pass on, or an answer of its own. */
#pragma once

#include "net/proxy/request.h"

/* Where a request goes. None of it but the port comes from the request. */
struct destination_server {
    const char *host;
    uint16_t port;
    const char *path_prefix;
};

/* Adds to a list of pairs. */
void rewrite_add_header(struct buf *headers, const char *name, const char *value);

/* Appends the head. Each of `added`, a list of pairs, replaces any earlier header of its name. */
void rewrite_request(const struct guest_request *request, const struct destination_server *to,
                     const struct buf *added, struct buf *out);

/* Appends a whole response, from the "response" of a rule (request_rules.h). */
void rewrite_answer(const struct guest_request *request, const json_t *response, bool closes,
                    struct buf *out);
