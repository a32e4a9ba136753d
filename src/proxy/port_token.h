/*
 * port_token.h: a private port's token, in a header, in the query or in a cookie.
 *
 * Trust: the request may be anyone's. The token is taken out of it, so the guest never sees that.
 */
#pragma once

#include "base/buf.h"

struct port_admission {
    struct buf head; /* the request's head without the token, for the guest */
    /* If this is not empty, the visitor is sent on with these header lines instead. */
    struct buf redirect;
};

/*
 * `head` is one that preview_rewrite_request wrote. `is_secure` says that visitors use HTTPS.
 * Refuses with -EPERM if the token is missing or wrong, and with -EACCES if it does not suffice.
 */
int port_token_check(const struct buf *head, const char *token, bool is_secure,
                     struct port_admission *out, struct err *e);
void port_admission_free(struct port_admission *admission);
