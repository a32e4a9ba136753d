/*
 * listeners.h: all that the daemon listens on: the API's listeners, and that for exposed ports.
 *
 * Ports are bound and secrets read while the daemon may still be root; nothing is accepted until
 * listeners_serve, by when it is not.
 */
#pragma once

#include "command/command.h"
#include "service/service.h"

struct listeners;

/*
 * Checks the settings and reads the secrets. Once the ports are bound, `config` says where exposed
 * ports and other hosts will find this one.
 */
int listeners_plan(const struct call *call, const struct runtime_traits *runtime,
                   struct service_config *config, struct listeners **out, struct err *e);
int listeners_bind(struct listeners *listeners, struct err *e);
int listeners_serve(struct listeners *listeners, struct service *service, struct err *e);
/* Returns when no request runs any more. */
void listeners_stop(struct listeners *listeners);
void listeners_free(struct listeners *listeners);
