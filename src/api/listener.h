/*
 * listener.h: serves APIs on one socket.
 *
 * The listener that a request came in by decides which routes exist for it. So the operator's
 * routes are not merely forbidden on the tenants' port: they are absent. The one exception is
 * a request that another host has admitted and passed on.
 */
#pragma once

#include <pthread.h>

#include "api/console_origin.h"
#include "api/route.h"
#include "http/server.h"

enum audience {
    AUDIENCE_TENANTS,
    AUDIENCE_OPERATOR, /* whoever can open the socket in the data directory */
    AUDIENCE_ADMIN,    /* whoever has the admin token */
    AUDIENCE_MONITOR,  /* whoever can reach the metrics listener */
    AUDIENCE_COUNT,
};

struct api_listener {
    struct service *service;
    /* Ended by NULL. A request that matches no route gets the first one's error shape. */
    const struct api *const *apis;
    enum audience audience;
    const char *origin; /* for a client whose Host header says nothing of use */
    const char *admin_token;
    const struct console_site *consoles; /* one for each audience */
    bool uses_tls;

    /* These start as zeros, and are request_outcome.c's. */
    pthread_mutex_t log_lock;
    int64_t log_minute_ends_at;
    uint64_t unaccounted_replies; /* in that minute */
};

/* Fills in the options' application. Stop the server before the listener goes. */
int api_listener_start(struct api_listener *listener, struct server_options *options,
                       struct server **out, struct err *e);
