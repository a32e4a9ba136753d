/*
 * server.h: an HTTP listener, with a thread for each connection.
 *
 * Which listener a request came in by decides which routes exist for it, so the operator's routes
 * are not merely forbidden on the tenants' port: they are absent.
 */
#pragma once

#include "api/request.h"

enum audience {
    AUDIENCE_TENANTS,
    AUDIENCE_OPERATOR, /* whoever can open the socket in the data directory */
    AUDIENCE_ADMIN,    /* whoever has the admin token */
    AUDIENCE_MONITOR,  /* whoever can reach the metrics listener */
    AUDIENCE_COUNT,
};

struct server_options {
    int listen_fd; /* taken */
    enum audience audience;
    const char *origin; /* for a client whose Host header says nothing of use */
    const char *admin_token;
    const char *tls_certificate, *tls_key; /* PEM text, or NULL for plain HTTP */
};

struct server;

/* The options' texts must outlast the server. */
int server_start(struct service *service, const struct server_options *options, struct server **out,
                 struct err *e);
/* Cuts every connection, and returns when no handler runs any more. */
void server_stop(struct server *server);
