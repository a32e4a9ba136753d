/*
 * preview.h: exposed ports. A listener of its own passes HTTP and WebSocket requests for
 * <subdomain>.<domain> through the agent's channel to a port on the guest's loopback.
 *
 * Trust: only the host's table picks the sandbox and the port. A connection carries one request,
 *        and its response says so whatever the guest wrote. So a reverse proxy that pools its
 *        connections can never hand one tenant's request to another's guest.
 */
#pragma once

#include "http/request.h"

struct service;
struct preview;

/* Takes `listen_fd`, even on failure. `domain` has no port, such as "localhost". */
int preview_start(struct service *service, int listen_fd, const char *domain, struct preview **out,
                  struct err *e);
/* From now on, new connections stay in the socket's backlog. */
void preview_stop_accepting(struct preview *preview);
unsigned preview_count_connections(struct preview *preview);
/* Closes every connection, and returns when none uses the service any more. */
void preview_stop(struct preview *preview);

/* Handles another host's request for PORT_TUNNEL_PATH: see preview_forward.h. */
int preview_accept_tunnel(struct service *service, struct request *request, struct err *e);
