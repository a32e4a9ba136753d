/* tenant.h: what this host counts in memory for each project. It lasts as long as the service. */
#pragma once

#include "guest/guest.h"
#include "service/service.h"

/* So that one project's open streams cannot take every connection. */
#define TENANT_MAX_OPEN_REQUESTS 2048

enum memory_use {
    MEMORY_BODIES,
    MEMORY_PARSED,
    MEMORY_REPLIES,
    MEMORY_DISK_READS, /* exports and verifications, counted by number and not in bytes */
    MEMORY_USE_COUNT,
};

/* The memory that open requests hold: see api/request_memory.h. It starts as zeros. */
struct memory_pools {
    pthread_mutex_t lock;
    pthread_cond_t freed[MEMORY_USE_COUNT];
    size_t used[MEMORY_USE_COUNT];
};

struct tenant {
    char project[ID_SIZE];
    struct log_budget logs;
    struct memory_pools memory, peer_memory; /* the latter for requests from other hosts */
    /* Under the service's lock. */
    double request_credit;
    int64_t credited_at;
    unsigned open_requests;
};

/* Also brings its limits up to date with the row. */
int tenant_get(struct service *service, const struct project_row *project, struct tenant **out,
               struct err *e);
/* Whether its logs are near their quota, as that was last seen. It asks the database nothing. */
bool tenant_logs_are_crowded(struct service *service, const char *project);
void tenants_free(struct service *service);

/* Counts a request against the project's rate; -EDQUOT past it. After a success, end it. */
int tenant_begin_request(struct service *service, const struct project_row *project,
                         struct tenant **out, struct err *e);
void tenant_end_request(struct service *service, struct tenant *tenant);
