/* preview_connection.h: one client's connection to an exposed port, from its request to its end. */
#pragma once

#include <stdatomic.h>

#include "base/err.h"

struct service;

/* The limit on one host's admitted connections. share.h says how projects divide them. */
enum { MAX_PORT_CONNECTIONS = 2048 };

struct share;
/* Takes a place among those, for guest/share.h to give back. Refuses with -EDQUOT. */
int preview_take_share(const char *project, struct share **out, struct err *e);

/*
 * A connection is WAITING until it has a place in its project's share. Until then its listener may
 * make it EVICTED, by a compare-and-swap, and shut its socket down.
 */
enum connection_state { CONNECTION_WAITING, CONNECTION_ADMITTED, CONNECTION_EVICTED };

/*
 * Ends early once `stop_fd` is readable. The socket stays the caller's. `domain` is NULL for a
 * connection that another host has checked and forwarded, and which is forwarded again only if a
 * third host has woken its sandbox meanwhile.
 */
void preview_serve(struct service *service, const char *domain, int socket, int stop_fd,
                   _Atomic enum connection_state *state);
