/* session_calls.h: what a tenant does with a session, by its id. Each leaves its row in `out`. */
#pragma once

#include "service/service.h"

/* What a stop or a snapshot leaves. A row that does not apply stays empty. */
struct session_outcome {
    struct session_row session;
    struct snapshot_row snapshot;
    struct sandbox_row sandbox; /* after a stop, if the sandbox still exists */
    bool admitted; /* the call found a guest or a disk to work on, even if it then failed */
};

void session_outcome_clear(struct session_outcome *outcome);

/* Stopping a session that has stopped succeeds, unless it is to keep its processes. */
int session_stop(struct service *service, const char *project, const char *id, bool processes,
                 struct session_outcome *out, struct err *e);

/*
 * Stops a running session and keeps its files, whether or not its sandbox is persistent. With
 * `processes` it keeps those too, unless this host or the session's drives rule that out.
 */
int session_pause(struct service *service, const char *project, const char *id, bool processes,
                  struct session_outcome *out, struct err *e);

struct snapshot_request {
    int64_t lifetime; /* LIFETIME_UNSET leaves it to the sandbox's settings */
    bool keep_running, processes;
};

int session_snapshot(struct service *service, const char *project, const char *id,
                     const struct snapshot_request *request, struct session_outcome *out,
                     struct err *e);

int session_extend(struct service *service, const char *project, const char *id, int64_t duration,
                   struct session_row *out, struct err *e);

/* Makes the session end that long from now, or when it has lasted the longest that one may. */
enum deadline_move { MOVE_EITHER_WAY, MOVE_ONLY_LATER };
int session_set_time_left(struct service *service, const char *project, const char *id,
                          int64_t time_left, enum deadline_move move, struct session_row *out,
                          struct err *e);
/* The sandbox keeps the policy for later sessions too. This seals its rules. */
int session_set_network(struct service *service, const char *project, const char *id,
                        struct network_policy *policy, struct session_row *out, struct err *e);
