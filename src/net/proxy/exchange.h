/*
 * exchange.h: the requests on a connection whose TLS the proxy has ended.
 *
 * Trust: a secret is chosen by the server name, and goes only into a connection that the proxy has
 *        made to that name and on which it has verified that name's certificate.
 */
#pragma once

#include "net/event_log.h"
#include "net/proxy/link.h"
#include "net/proxy/settings.h"

/* Returns when the connection is over. */
void exchange_requests(struct link *guest, const struct opening *opening, struct event_ring *log);
