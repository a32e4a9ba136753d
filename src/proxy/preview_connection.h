/* preview_connection.h: one visitor's connection to an exposed port, from its request to its end.
 */
#pragma once

#include <stdatomic.h>

struct service;

/*
 * Ends early once `stop_fd` is readable. The socket stays the caller's. `domain` is NULL for a
 * visit that another host has checked and passed on, and which is never passed on again.
 */
void preview_visit(struct service *service, const char *domain, int socket, int stop_fd);

/* Visits that have reached a project, on one host. share.h says how projects divide them. */
enum { MAX_VISITS = 2048 };

/*
 * A visit is WAITING until it has a place in its project's share. Until then its listener may make
 * it EVICTED, by a compare-and-swap, and shut its socket down.
 */
enum visit_standing { VISIT_WAITING, VISIT_ADMITTED, VISIT_EVICTED };

/* As preview_visit, for a listener that may evict it. */
void preview_visit_evictably(struct service *service, const char *domain, int socket, int stop_fd,
                             _Atomic enum visit_standing *standing);
