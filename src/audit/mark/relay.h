/*
 * relay.h: `audit mark` as an HTTP relay, for guests that report by callback.
 *
 * It marks each request and sends it to one fixed upstream. Replies come back as they are. It
 * follows no redirect and uses no proxy.
 */
#pragma once

#include <sys/socket.h>

#include "audit/mark/marker.h"

#define RELAY_MAX_CONNECTIONS 256
#define RELAY_TIMEOUT_SECONDS 300

struct relay_options {
    const char *upstream;
    bool marks_headers, marks_paths;
};

struct relay;

/* The relay uses `marker` until it is stopped. */
int relay_start(const struct relay_options *options, struct marker *marker, struct relay **out,
                struct err *e);
/* Takes over a connection on which HTTP/1 is spoken. */
void relay_serve(struct relay *relay, int fd);
/* Logs and records that something could not be relayed. */
void relay_note_refused(struct relay *relay, const char *name, const char *why);
void relay_stop(struct relay *relay);

DEFINE_DROP(struct relay *, relay_stop)
