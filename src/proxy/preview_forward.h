/*
 * preview_forward.h: an exposed port, reached by way of a host that does not run its sandbox.
 *
 * The client's connection is tunnelled to the right host's API listener, and served there as if
 * it had arrived on that host's own listener for ports. So the tunnel grants nothing more.
 */
#pragma once

#include "cluster/placement.h"
#include "http/request.h"
#include "sandbox/ports.h"

#define PORT_TUNNEL_PATH "/v1/hosts/visit"

/* Chooses the host that runs the sandbox, or that may wake it. */
int preview_placement(struct service *service, const struct port_target *target,
                      struct destination *out, struct err *e);

/*
 * `received` is all that has been read from `socket`. Returns 1 once another host has served the
 * connection, and 0 if this one should. Ends early once `stop_fd` is readable.
 */
int preview_forward(struct service *service, const struct port_target *target,
                    const struct buf *received, int socket, int stop_fd, struct err *e);
/* Checks that a request for PORT_TUNNEL_PATH comes from a host, and upgrades it to `handler`. */
int preview_forward_accept(struct service *service, struct request *request,
                           struct upgrade_handler handler, struct err *e);
