#include "gc/schedule.h"

#include <sys/param.h>

#include "base/clock.h"
#include "catalog/disk_quota.h"
#include "gc/collect.h"
#include "gc/survey.h"
#include "project/quota.h"
#include "service/jobs.h"

#define LOOK_EVERY (2 * SECOND_MS)

/* A tenant can bring a collection forward, but not make the host spend its time on them. */
enum { REST_PER_WORK = 20 };

/* Whether its snapshots, with those that its overlays would make, take half its stored quota. */
static int is_short_of_room(struct service *service, const struct project_row *project,
                            struct err *e)
{
    int64_t short_from = quota_limit(project, QUOTA_STORED) / 2 - project->stored_bytes, overlays;
    if (quota_limit(project, QUOTA_OVERLAY) < short_from)
        return 0;
    if (disk_quota_measure_overlays(service, project->id, &overlays, e) < 0)
        return err_code(e);
    return overlays >= short_from;
}

/* Deleting frees nothing until a collection, and a project near its quota can only wait for one. */
static int project_is_waiting(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows projects = {0};
    int result =
        rows_select(service->db, &project_table, "WHERE stored_bytes > 0", NULL, &projects, e);
    for (size_t i = 0; result >= 0 && i < projects.count; i++) {
        const struct project_row *project = rows_at(&projects, i);
        result = is_short_of_room(service, project, e);
        if (result <= 0)
            continue;
        result = db_exec(service->db,
                         "SELECT 1 FROM snapshots WHERE project_id = $1 AND status = 'deleted'"
                         " AND updated_at >= $2 LIMIT 1",
                         DB_ARGS(DB_STR(project->id), DB_INT(service->gc->began_at)), e);
        if (result > 0)
            return 1;
    }
    return result < 0 ? result : 0;
}

static int collect_if_due(struct service *service, struct err *e)
{
    struct gc_state *last = service->gc;
    int64_t now = clock_steady_ms(), rested = now - last->ended;
    if (rested < service->config.collect_every) {
        int waiting = rested < REST_PER_WORK * last->took ? 0 : project_is_waiting(service, e);
        if (waiting <= 0)
            return waiting;
    }
    int earlier = db_exec(service->db, "SELECT 1 FROM nodes WHERE gone = 0 AND id < $1 LIMIT 1",
                          DB_ARGS(DB_STR(service->node)), e);
    if (earlier != 0)
        return earlier;
    struct collection collected;
    last->began_at = clock_wall_ms();
    int result = collect(service, &collected, e);
    last->ended = clock_steady_ms();
    last->took = last->ended - now;
    return result;
}

int collect_in_background(struct service *service, struct err *e)
{
    int64_t every = service->config.collect_every;
    service->gc->ended = clock_steady_ms();
    return every ? periodic_job_start(service, "collection", collect_if_due, MIN(every, LOOK_EVERY),
                                      e)
                 : 0;
}
