/* usage_reply.h: live usage and the metering, as a tenant and the operator both ask for them. */
#pragma once

#include "api/route.h"

/*
 * Both read the request's query. `project` is an id, or NULL for all. The operator's list shows in
 * the activity of its sessions' projects, and the operator's report names the project in each row.
 */
int reply_live_usage(struct request *request, const char *project, bool for_operator,
                     struct err *e);
int reply_usage_report(struct request *request, const char *project, bool for_operator,
                       struct err *e);
