#include "cluster/census.h"

#include <string.h>

#define LIVE_HERE(sum)                                                                             \
    "SELECT " sum ", p.name FROM projects p LEFT JOIN sessions s ON s.project_id = p.id"           \
    " AND s.node_id = $1 AND s.ended_at = 0 WHERE p.deleted_at = 0 GROUP BY p.name"
#define OF_PROJECTS(value) "SELECT " value ", name FROM projects WHERE deleted_at = 0"

/* Each query gives a value, and perhaps a project's name. */
static const char *const queries[] = {
    [CENSUS_SANDBOXES] = LIVE_HERE("COUNT(s.id)"),
    [CENSUS_VCPUS] = LIVE_HERE("SUM(s.vcpus)"),
    [CENSUS_MEMORY_BYTES] = LIVE_HERE("SUM(s.memory_mb) * 1048576"),
    [CENSUS_UNSAVED_DISKS] = "SELECT COUNT(*) FROM disks WHERE unsaved = 1 AND node_id = $1",
    [CENSUS_STORED_BYTES] = OF_PROJECTS("stored_bytes"),
    [CENSUS_CPU_SECONDS] = OF_PROJECTS("total_cpu * 0.001"),
    [CENSUS_VCPU_SECONDS] = OF_PROJECTS("total_vcpu * 0.001"),
    [CENSUS_MEMORY_BYTE_SECONDS] = OF_PROJECTS("total_memory * 1048.576"),
    [CENSUS_INGRESS_BYTES] = OF_PROJECTS("total_ingress"),
    [CENSUS_EGRESS_BYTES] = OF_PROJECTS("total_egress"),
};

struct census {
    census_visitor *visit;
    void *context;
};

static int visit_row(void *context, const char *const *columns, size_t count, struct err *e)
{
    const struct census *census = context;
    census->visit(census->context, count > 1 ? columns[1] : NULL, strtod(columns[0], NULL));
    return 0;
}

int census_take(struct service *service, enum census_figure figure, census_visitor *visit,
                void *context, struct err *e)
{
    const char *query = queries[figure];
    return db_run(service->db, query, strstr(query, "$1") ? DB_ARGS(DB_STR(service->node)) : NULL,
                  visit_row, &(struct census){visit, context}, e);
}
