/* call.h: the API layer's state for one request, shared only by the files of this folder. */
#pragma once

#include "api/listener.h"
#include "api/router.h"
#include "project/tenant.h"

struct api_call {
    struct route_match match;
    struct project_row project;
    struct tenant *tenant; /* set once the request counts against the project's quotas */
    char actor[ID_SIZE], object[NAME_SIZE];
    char origin[ADDRESS_SIZE];
    char error_code[32]; /* of a refusal, for the log */
    void *kept;
    void (*release_kept)(void *kept);
    struct token_claims claims;
    bool forwarded, from_peer; /* to another host, and from one */
    bool is_operators;         /* it came by the operator's socket, on this host or on that one */
    bool is_peers_admin;       /* that host's admin listener has admitted it */
};

static inline struct api_call *call_of(const struct request *request)
{
    return request_state(request);
}

static inline struct api_listener *listener_of(const struct request *request)
{
    return request_context(request);
}

/* Counts the request, logs it and enters it in the activity log. */
void request_note_outcome(const struct request *request, const struct request_outcome *outcome);
