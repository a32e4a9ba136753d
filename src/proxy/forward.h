/*
 * forward.h: any host takes any request, and passes it to the host that should reply to it.
 *
 * Trust: the receiving host checks the tenant's token for itself. The Firsthand-Forwarded header,
 *        under a MAC, adds only where the client reached us and whether it was the operator or
 *        the admin, whom the first host has checked. Their tokens are not passed on.
 * Loops: a request that has the header is never passed on again.
 */
#pragma once

#include "cluster/placement.h"
#include "http/request.h"

struct forwarded {
    enum sender {
        SENT_BY_TENANT,
        SENT_BY_OPERATOR, /* it first came by a host's operator socket, and needs no token */
        SENT_BY_ADMIN,    /* it first came by a host's admin listener */
    } sender;
    const char *origin;
};

/* Replies as a handler does. After -EHOSTUNREACH, neither the request nor a reply has been sent. */
int forward_request(struct service *service, struct request *request, const struct forwarded *facts,
                    const struct destination *destination, struct err *e);

/*
 * Returns 1 for a request that another host has passed on, and 0 for any other. Refuses a header
 * that no host of ours made for this request.
 */
int forward_accept(struct service *service, const struct request *request, struct forwarded *out,
                   struct err *e);
