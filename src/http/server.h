/* server.h: an HTTP listener, with a thread for each connection. Its application does the rest. */
#pragma once

#include "http/request_memory.h"

/* What the application decides from a request's head. It starts as zeros. */
struct request_terms {
    bool is_accounted; /* the caller is authenticated, so its connection is not idle */
    enum {
        BODY_IS_DROPPED,
        BODY_IS_JSON,
        BODY_IS_KEPT,     /* it has the limit of a JSON body, but is not parsed */
        BODY_IS_STREAMED, /* `handle` runs before the body arrives, and calls request_receive */
    } body;
    bool body_is_optional;      /* one with no `{` in it counts as an empty object */
    struct memory_pools *pools; /* NULL for the listener's own */
};

struct request_outcome {
    unsigned status;
    const struct err *failure; /* NULL unless it failed */
    bool is_accounted;
    int64_t started_at; /* on the steady clock */
};

struct http_application {
    size_t state_size; /* of request_state, which starts as zeros */
    int (*admit)(struct request *request, struct request_terms *terms, struct err *e);
    int (*handle)(struct request *request, struct err *e);
    void (*reply_error)(struct request *request, const struct err *failure);
    void (*note_outcome)(const struct request *request, const struct request_outcome *outcome);
    void (*finish)(struct request *request); /* always, once, and last */
};

struct server_options {
    int listen_fd;                         /* taken */
    const char *tls_certificate, *tls_key; /* PEM text, or NULL for plain HTTP */
    const struct http_application *application;
    void *context;
};

struct server;

/* What the options point to must outlast the server. */
int server_start(const struct server_options *options, struct server **out, struct err *e);

struct server_load {
    unsigned connections;
    unsigned requests;      /* those that are authenticated, and have not allowed cutting */
    unsigned long_requests; /* those of them that stream, or have run for over a second */
};

void server_add_load(struct server *server, struct server_load *load);
/* From now on, new connections stay in the socket's backlog, and each reply closes its own. */
void server_stop_accepting(struct server *server);
/* Closes the idle connections. From now on, no new request is handled. */
void server_refuse_requests(struct server *server);

/* Closes every connection, and returns when no handler runs any more. */
void server_stop(struct server *server);
