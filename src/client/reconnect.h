/* reconnect.h: carries a request over the gap between one daemon and the next. */
#pragma once

#include "base/clock.h"
#include "client/client.h"

enum { RECONNECT_TIMEOUT_MS = MINUTE_MS, RECONNECT_PAUSE_MS = 100 };

/*
 * As client_perform, but repeats the request for up to a minute while the daemon is away. So it is
 * only for requests that do no harm if they arrive twice. The request's `tick` runs in the pauses.
 */
int client_perform_reconnecting(struct client *client, const struct client_request *request,
                                json_t **reply, struct err *e);
