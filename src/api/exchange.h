/* exchange.h: the insides of a request, shared only by the files that make up the server. */
#pragma once

#include <microhttpd.h>

#include "api/router.h"
#include "api/server.h"
#include "cluster/placement.h"
#include "http/connections.h"
#include "project/tenant.h"

#define IDLE_TIMEOUT_SECONDS 120

struct server {
    struct service *service;
    struct server_options options;
    struct MHD_Daemon *daemon;
    struct idle_connections idle;
    struct memory_pools memory; /* for requests that belong to no project */

    pthread_mutex_t lock;
    pthread_cond_t upgrade_ended;
    struct upgrade *upgrades;
    bool stopping;
    int64_t log_minute_ends_at;
    uint64_t unadmitted_answers; /* in that minute */
};

struct request {
    struct server *server;
    struct MHD_Connection *connection;
    char id[ID_SIZE];
    int64_t started_at;
    const char *method;
    char *target;
    struct route_match match;

    struct project_row project;
    char actor[ID_SIZE], object[NAME_SIZE];
    struct tenant *tenant;
    bool admitted;             /* it is the operator's, or counts against a project's quotas */
    bool forwarded, from_peer; /* to another host, and from one */
    char origin[ADDRESS_SIZE];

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
};

/* Whether its headers leave doubt about where its body ends. */
bool request_is_ambiguous(const struct request *request);
/* Finds the route, and decides who is calling and whether they may. */
int request_admit(struct request *request, struct err *e);
/* Refuses a `projectId` or `teamId` that is not the token's. */
int request_check_scope(const struct request *request, struct err *e);
/* Runs the route's handler, or sends the request on to the host that should. */
int request_dispatch(struct request *request, struct err *e);
/* Counts, logs and enters a request whose answer is set. */
void request_note_outcome(const struct request *request);

/* Keeps a piece of a JSON body, or drops it if the route takes none. It may wait for memory. */
int request_body_add(struct request *request, const char *bytes, size_t length, struct err *e);
int request_body_parse(struct request *request, struct err *e);
void request_body_free(struct request *request);

/* Takes `response`, which may be NULL for want of memory. */
int reply_set(struct request *request, unsigned status, struct MHD_Response *response,
              const char *const *headers, struct err *e);
void reply_error(struct request *request, const struct err *failure);

void upgrade_discard(struct upgrade *upgrade);
void upgrades_end_all(struct server *server);

/* Gives the connection this long again, from now; 0 is for ever. */
void connection_allow_idle(struct MHD_Connection *connection, unsigned seconds);
bool connection_has_hung_up(struct MHD_Connection *connection);
