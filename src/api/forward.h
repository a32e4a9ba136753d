/*
 * forward.h: any host takes any request, and passes it to the host that should answer it.
 *
 * Trust: the receiving host checks the tenant's token for itself. The Firsthand-Forwarded header,
 *        under a MAC, adds only where the client reached us and whether the caller was the
 * operator. Loops: a request that has the header is never passed on again.
 */
#pragma once

#include "api/request.h"

/* Before the caller is identified. Refuses a header that no host of ours made for this request. */
int forward_admit(struct request *request, struct err *e);
/* Whether an admitted request first came by another host's operator socket. */
bool forward_speaks_for_operator(const struct request *request);

/* In place of the handler. Returns 1 if another host answers, and 0 if this one should. */
int forward_if_elsewhere(struct request *request, struct err *e);
