#include "project/tenant.h"

#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "project/quota.h"

enum { BURST_SECONDS = 2 };

_Static_assert(offsetof(struct tenant, project) == 0, "a project's id serves as the search key");

struct tenant_index {
    pthread_mutex_t lock;
    void *tree;
};

int tenants_open(struct service *service, struct err *e)
{
    return service_add_state(service, tenants, e);
}

static int by_project(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct tenant *find(struct service *service, const char *project)
{
    LOCKED(&service->tenants->lock);
    struct tenant **found = tfind(project, &service->tenants->tree, by_project);
    return found ? *found : NULL;
}

static int add(struct service *service, const char *project, struct tenant **out, struct err *e)
{
    int64_t log_bytes = 0;
    if (db_numbers(service->db,
                   "SELECT SUM(log_bytes) FROM sessions"
                   " WHERE node_id = $1 AND project_id = $2 AND has_logs = 1",
                   DB_ARGS(DB_STR(service->node), DB_STR(project)), &log_bytes, e) < 0)
        return err_code(e);
    AUTO_FREE struct tenant *tenant = calloc(1, sizeof *tenant);
    if (!tenant)
        return err_no_memory(e);
    TEXT_COPY(tenant->project, project);
    tenant->logs.used = (uint64_t)log_bytes;

    LOCKED(&service->tenants->lock);
    struct tenant **slot = tsearch(tenant, &service->tenants->tree, by_project);
    if (!slot)
        return err_no_memory(e);
    *out = *slot == tenant ? TAKE(tenant) : *slot;
    return 0;
}

int tenant_get(struct service *service, const struct project_row *project, struct tenant **out,
               struct err *e)
{
    *out = find(service, project->id);
    if (!*out && add(service, project->id, out, e) < 0)
        return err_code(e);
    (*out)->logs.limit = (uint64_t)quota_limit(project, QUOTA_LOGS);
    return 0;
}

bool tenant_logs_are_crowded(struct service *service, const char *project)
{
    const struct tenant *tenant = find(service, project);
    return tenant && tenant->logs.used > tenant->logs.limit / 4 * 3;
}

void tenants_close(struct service *service)
{
    tdestroy(service->tenants->tree, free);
}

int tenant_begin_request(struct service *service, const struct project_row *project,
                         struct tenant **out, struct err *e)
{
    struct tenant *tenant;
    if (tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    int64_t rate = quota_limit(project, QUOTA_REQUEST_RATE);

    LOCKED(&service->tenants->lock);
    int64_t now = clock_steady_ms();
    double earned = (double)rate * (double)(now - tenant->credited_at) / SECOND_MS;
    tenant->request_credit = fmin(tenant->request_credit + earned, (double)rate * BURST_SECONDS);
    tenant->credited_at = now;
    if (tenant->request_credit < 1)
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "the project's quota `requestsPerSecond` is %" PRId64 "; slow down",
                          rate);
    if (tenant->open_requests >= TENANT_MAX_OPEN_REQUESTS)
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "a project may have %d requests open at once; close some streams",
                          TENANT_MAX_OPEN_REQUESTS);
    tenant->request_credit--;
    tenant->open_requests++;
    *out = tenant;
    return 0;
}

void tenant_end_request(struct service *service, struct tenant *tenant)
{
    LOCKED(&service->tenants->lock);
    tenant->open_requests--;
}
