/* tenant.h: what this host counts in memory for each project. It lasts as long as the service. */
#pragma once

#include "guest/guest.h"
#include "http/request_memory.h"
#include "service/service.h"

/* So that one project's open streams cannot take every connection. */
#define TENANT_MAX_OPEN_REQUESTS 2048

struct tenant {
    char project[ID_SIZE];
    struct log_budget logs;
    struct memory_pools memory, peer_memory; /* the latter for requests from other hosts */
    _Atomic int64_t builds, build_bytes;
    /* These are tenant.c's, under its lock. */
    double request_credit;
    int64_t credited_at;
    unsigned open_requests;
};

int tenants_open(struct service *service, struct err *e);
void tenants_close(struct service *service);

/* Finds or adds the project's entry, and brings its limits up to date with the row. */
int tenant_get(struct service *service, const struct project_row *project, struct tenant **out,
               struct err *e);
/* Whether its logs are near their quota, as that was last seen. It asks the database nothing. */
bool tenant_logs_are_crowded(struct service *service, const char *project);

/* Counts a request against the project's rate; -EDQUOT past it. After a success, end it. */
int tenant_begin_request(struct service *service, const struct project_row *project,
                         struct tenant **out, struct err *e);
void tenant_end_request(struct service *service, struct tenant *tenant);
