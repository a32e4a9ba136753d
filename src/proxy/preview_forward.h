/*
 * preview_forward.h: an exposed port, reached by way of a host that does not run its sandbox.
 *
 * The visitor's connection is tunnelled to the right host's API listener, and served there as if
 * it had arrived on that host's own listener for ports. So the tunnel grants nothing more.
 */
#pragma once

#include "base/buf.h"
#include "sandbox/routes.h"

/*
 * `received` is all that has been read from `socket`. Returns 1 once another host has served the
 * visit, and 0 if this one should. Ends early once `stop_fd` is readable.
 */
int preview_forward(struct service *service, const struct route_target *target,
                    const struct buf *received, int socket, int stop_fd, struct err *e);
