/*
 * address.h: which sandbox and port a request of envd's, or of traffic, is for, and reaching it.
 *
 * Trust: the records say whether a sandbox runs. A guest that is silent is not "not found".
 */
#pragma once

#include "api/route.h"
#include "guest/share.h"
#include "sandbox/access.h"

#define ENVD_PORT 49983
#define AUTO_LIVE_SESSION AUTO(session_release_drop)

struct e2b_address {
    char sandbox_id[ID_SIZE]; /* empty if the request names one that cannot exist */
    uint16_t port;            /* 0 if it is malformed */
};

/*
 * Reads a Host of the form <port>-<id>.<domain>, or else the headers E2b-Sandbox-Id and
 * E2b-Sandbox-Port. Any of the three may be NULL. Returns false if they name no sandbox.
 */
bool e2b_address_parse(const char *host, const char *id, const char *port, struct e2b_address *out);
bool e2b_address_of(const struct request *request, struct e2b_address *out);

/* What authentication keeps for the rest of the request. */
struct e2b_target {
    struct sandbox_row sandbox;
    uint16_t port;
    struct share *share; /* a visitor's place among its project's connections */
};

/* Keeps the sandbox with the request, whether it runs or not. */
int e2b_target_find(struct request *request, const struct e2b_address *address,
                    struct e2b_target **out, struct err *e);
struct e2b_target *e2b_target(const struct request *request);
placement e2b_target_host;
/* Holds its session, after resuming it if a call may do that. */
int e2b_target_hold(struct request *request, struct live_session **out, struct err *e);

/* Enters the request in the activity log before the guest is asked, so no guest can prevent it. */
void e2b_target_note(const struct request *request, const char *verb);

/* Clients tell the two kinds of 502 apart by their messages. */
#define err_not_running(e)                                                                         \
    err_refuse(e, -ESTALE, REFUSED_SESSION_STOPPED, "The sandbox was not found")
/* Replies with a 502 that names the sandbox and the port. */
void e2b_reply_bad_gateway(struct request *request, const char *message);
