/* live_usage.h: the running sessions, with what the host has measured of each. */
#pragma once

#include "client/client.h"

/*
 * Gives those of the client's project, or with --project or --all-projects those that the operator
 * asks for, each with its `project`.
 */
int live_usage_fetch(const struct call *call, struct client *client, json_t **sessions,
                     struct err *e);
