/* exchange.h: the insides of a request, shared only by the files that make up the server. */
#pragma once

#include <microhttpd.h>

#include "api/router.h"
#include "api/server.h"
#include "sandbox/placement.h"
#include "sandbox/tenant.h"

#define IDLE_TIMEOUT_SECONDS 120

struct server {
    struct service *service;
    struct server_options options;
    struct MHD_Daemon *daemon;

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
    struct route_match match;

    struct project_row project;
    char actor[ID_SIZE], object[NAME_SIZE];
    struct tenant *tenant;
    bool forwarded;
    char origin[ADDRESS_SIZE];

    struct buf raw_body;
    json_t *body;
    struct body_sink sink;
    uint64_t received, limit;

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

/* Takes `response`, which may be NULL for want of memory. */
int reply_set(struct request *request, unsigned status, struct MHD_Response *response,
              const char *const *headers, struct err *e);
void reply_error(struct request *request, const struct err *failure);

void upgrade_discard(struct upgrade *upgrade);
void upgrades_end_all(struct server *server);

/* Gives the connection this long again, from now; 0 is for ever. */
void connection_allow_idle(struct MHD_Connection *connection, unsigned seconds);
bool connection_has_hung_up(struct MHD_Connection *connection);
