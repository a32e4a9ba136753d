/* session_calls.h: what a tenant does with a session, by its id. Each leaves its row in `out`. */
#pragma once

#include "service/service.h"

/* Stopping one that has stopped succeeds. `snapshot` stays empty if the stop made none. */
int session_stop(struct service *service, const char *project, const char *id,
                 struct session_row *out, struct snapshot_row *snapshot, struct err *e);

struct snapshot_request {
    const int64_t *lifetime; /* NULL: as the sandbox's settings say */
    bool keep_running;
};

int session_snapshot(struct service *service, const char *project, const char *id,
                     const struct snapshot_request *request, struct session_row *out,
                     struct snapshot_row *snapshot, struct err *e);

int session_extend(struct service *service, const char *project, const char *id, int64_t duration,
                   struct session_row *out, struct err *e);

/* `request` is a policy in its request form. The sandbox keeps it for later sessions too. */
int session_set_network(struct service *service, const char *project, const char *id,
                        const json_t *request, struct session_row *out, struct err *e);
