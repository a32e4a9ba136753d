/*
 * frontage.h: all that the daemon listens on: the API's listeners, and that for exposed ports.
 *
 * Ports are bound and secrets read while the daemon may still be root; nothing is accepted until
 * frontage_serve, by when it is not.
 */
#pragma once

#include "cli/command.h"
#include "sandbox/service.h"

struct frontage;

/*
 * Checks the settings and reads the secrets. Once the ports are bound, `config` says where exposed
 * ports and other hosts will find this one.
 */
int frontage_plan(const struct call *call, const struct runtime_traits *runtime,
                  struct service_config *config, struct frontage **out, struct err *e);
int frontage_bind(struct frontage *frontage, struct err *e);
int frontage_serve(struct frontage *frontage, struct service *service, struct err *e);
/* Returns when no request runs any more. */
void frontage_stop(struct frontage *frontage);
void frontage_free(struct frontage *frontage);
