/*
 * listeners.h: all that the daemon listens on: the API's listeners, and that for exposed ports.
 *
 * Ports are bound and secrets read while the daemon may still be root; nothing is accepted until
 * listeners_serve, by when it is not.
 */
#pragma once

#include "api/listener.h"
#include "command/command.h"
#include "service/service.h"

struct listeners;

/* There is a socket for each audience, and then one for exposed ports. */
enum { LISTENER_COUNT = AUDIENCE_COUNT + 1 };

/*
 * Checks the settings and reads the secrets. Once the ports are bound, `config` says where exposed
 * ports and other hosts will find this one.
 */
int listeners_plan(const struct call *call, const struct runtime_traits *runtime,
                   struct service_config *config, struct listeners **out, struct err *e);
int listeners_bind(struct listeners *listeners, struct err *e);
/* Stands in for listeners_bind, and takes the sockets that listeners_lend gave. */
int listeners_adopt(struct listeners *listeners, const int fds[static LISTENER_COUNT],
                    struct err *e);
int listeners_serve(struct listeners *listeners, struct service *service, struct err *e);

/* These three are as in http/server.h, for all the listeners together. */
struct server_load listeners_load(struct listeners *listeners);
void listeners_stop_accepting(struct listeners *listeners);
void listeners_refuse_requests(struct listeners *listeners);
/* Gives the sockets, which stay the listeners'. One that is not in use is -1. */
void listeners_lend(const struct listeners *listeners, int fds[static LISTENER_COUNT]);

/* Returns when no request runs any more. */
void listeners_stop(struct listeners *listeners);
void listeners_free(struct listeners *listeners);
