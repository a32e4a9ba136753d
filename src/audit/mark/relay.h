/*
 * relay.h: the marking filter as an HTTP relay, for guests that report by callback.
 *
 * It marks a request's body, or its query if it has no body, and sends it to one fixed upstream.
 * Replies come back as they are. It follows no redirect and uses no proxy.
 */
#pragma once

#include "audit/mark/marks.h"

struct relay;

/* `address` is HOST:PORT, where port 0 picks one. The relay uses `marker` until it is stopped. */
int relay_start(const char *address, const char *upstream, struct marker *marker,
                struct relay **out, struct err *e);
/* Where it listens. */
const char *relay_url(const struct relay *relay);
void relay_stop(struct relay *relay);

DEFINE_DROP(struct relay *, relay_stop)
