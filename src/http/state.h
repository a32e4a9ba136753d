/* state.h: the insides of a request, shared only by the files that make up the server. */
#pragma once

#include <microhttpd.h>

#include "base/id.h"
#include "http/connections.h"
#include "http/path.h"
#include "http/server.h"

#define IDLE_TIMEOUT_SECONDS 120

struct drain {
    pthread_mutex_t lock;
    LIST_HEAD(, request) awaited;
    bool refuses_requests;
    atomic_bool has_begun;
    int listen_fd; /* once libmicrohttpd has given it back, and -1 before */
};

struct server {
    struct server_options options;
    struct MHD_Daemon *daemon;
    struct idle_connections idle;
    struct drain drain;
    struct memory_pools memory; /* for requests whose terms name no pools */

    pthread_mutex_t lock;
    pthread_cond_t upgrade_ended;
    struct upgrade *upgrades;
    bool stopping;
};

struct request {
    struct server *server;
    struct MHD_Connection *connection;
    char id[ID_SIZE];
    int64_t started_at;
    const char *method;
    char *target;
    struct request_terms terms;

    struct buf raw_body;
    json_t *body;
    struct body_sink sink;
    uint64_t announced, received, limit;
    size_t memory[MEMORY_USE_COUNT]; /* its shares of the pools */

    bool failed;
    struct err failure;
    struct MHD_Response *response;
    unsigned status;
    struct upgrade *upgrade; /* until the connection is handed to it */

    bool is_awaited; /* it is in the drain's list; only the request's own thread changes that */
    atomic_bool is_replying;
    LIST_ENTRY(request) awaited_link;
    max_align_t state[];
};

/* Keeps a piece of a JSON body, or drops it if the request takes none. It may wait for memory. */
int request_body_add(struct request *request, const char *bytes, size_t length, struct err *e);
int request_body_parse(struct request *request, struct err *e);
void request_body_free(struct request *request);

/* Call it once the terms are set. False means that the request must not be handled. */
bool drain_admit(struct request *request);

void upgrade_discard(struct upgrade *upgrade);
void upgrades_end_all(struct server *server);
