/* preview_visit.h: one visitor's connection to an exposed port, from its request to its end. */
#pragma once

struct service;

/*
 * Ends early once `stop_fd` is readable. The socket stays the caller's. `domain` is NULL for a
 * visit that another host has checked and passed on, and which is never passed on again.
 */
void preview_visit(struct service *service, const char *domain, int socket, int stop_fd);
