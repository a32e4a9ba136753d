#include "gc/expiry.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "catalog/project_images.h"
#include "catalog/snapshots.h"
#include "project/metering_merge.h"
#include "project/tenant.h"
#include "records/purge.h"
#include "sandbox/sandboxes.h"
#include "service/jobs.h"

/* Long enough for the forks that asked for such a snapshot to have started from it. */
#define TEMPORARY_SNAPSHOT_GRACE MINUTE_MS
#define SHARED_LOG_SWEEP_EVERY (10 * MINUTE_MS)
#define KEEP_LOGS (7 * DAY_MS)
#define TRIM_EVERY MINUTE_MS
#define SHARED_TRIM_EVERY (10 * MINUTE_MS)
#define PURGE_EVERY HOUR_MS

/* These are on the steady clock, and each belongs to one periodic job. */
struct expiry_times {
    int64_t next_log_sweep, next_trim, next_purge;
};

int expiry_delete_snapshots(struct service *service, struct err *e)
{
    if (project_images_sweep(service, e) < 0 ||
        snapshots_delete_where(service, "expires_at > 0 AND expires_at <= $1",
                               DB_INT(clock_earliest_ms()), e) < 0)
        return err_code(e);
#ifdef FIRSTHAND_TEST_HOOKS
    if (getenv("FIRSTHAND_TEST_KEEP_TEMPORARY_SNAPSHOTS"))
        return 0;
#endif
    return snapshots_delete_where(
        service, "method IN ('fork', 'checkpoint') AND last_used_at < $1 AND " SNAPSHOT_IS_UNUSED,
        DB_INT(clock_wall_ms() - TEMPORARY_SNAPSHOT_GRACE), e);
}

static int clear_logs(struct service *service, struct tenant *tenant,
                      const struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_FD int project_fd = dir_make(service->logs_fd, tenant->project, e);
    if (project_fd < 0 || file_remove_tree(project_fd, session->id, e) < 0 ||
        transaction_begin(&transaction, service->db, session->project_id, e) < 0 ||
        db_exec(service->db, "UPDATE sessions SET has_logs = 0 WHERE id = $1",
                DB_ARGS(DB_STR(session->id)), e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    uint64_t used = tenant->logs.used, freed = (uint64_t)session->log_bytes;
    tenant->logs.used -= freed < used ? freed : used;
    return 0;
}

/*
 * Clears a project's logs, oldest first: those that are too old or ended by `cutoff`, and more
 * while the project is near its quota.
 */
static int clear_logs_of(struct service *service, const struct project_row *project, int64_t cutoff,
                         struct err *e)
{
    struct tenant *tenant;
    if (tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    while (!service_is_closing(service)) {
        AUTO(session_row_clear) struct session_row oldest = {0};
        bool crowded = tenant_logs_are_crowded(service, project->id);
        int64_t before = crowded ? INT64_MAX : MAX(clock_earliest_ms() - KEEP_LOGS, cutoff);
        int found = row_find(service->db, &session_table,
                             "WHERE has_logs = 1 AND node_id = $1 AND project_id = $2"
                             " AND ended_at BETWEEN 1 AND $3 ORDER BY ended_at LIMIT 1",
                             DB_ARGS(DB_STR(service->node), DB_STR(project->id), DB_INT(before)),
                             &oldest, e);
        if (found <= 0 || clear_logs(service, tenant, &oldest, e) < 0)
            return found == 0 ? 0 : err_code(e);
    }
    return 0;
}

static int visit_logs(void *service, int dir_fd, const char *name, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    int found = row_get(((struct service *)service)->db, &project_table, name, &project, e);
    if (found <= 0)
        return found;
    return project.deleted_at ? file_remove_tree(dir_fd, name, e)
                              : clear_logs_of(service, &project, 0, e);
}

static int visit_crowded_logs(void *service, int dir_fd, const char *name, struct err *e)
{
    return tenant_logs_are_crowded(service, name) ? visit_logs(service, dir_fd, name, e) : 0;
}

/* A full sweep costs queries for every project, which many hosts together can seldom afford. */
static int clear_old_logs(struct service *service, struct err *e)
{
    int64_t now = clock_steady_ms();
    if (db_is_shared(service->db) && now < service->expiry->next_log_sweep)
        return dir_each(service->logs_fd, visit_crowded_logs, service, e);
    service->expiry->next_log_sweep = now + SHARED_LOG_SWEEP_EVERY;
    return dir_each(service->logs_fd, visit_logs, service, e);
}

static int note_session_dir(void *names, int dir_fd, const char *name, struct err *e)
{
    return id_is_valid(name, ID_SESSION) ? db_collect_keys(names, &name, 1, e) : 0;
}

/* While this host counted as lost, the others may have purged rows whose logs are still here. */
static int remove_orphaned_logs(void *context, int logs_fd, const char *project, struct err *e)
{
    struct service *service = context;
    AUTO_JSON json_t *names = json_object();
    AUTO_JSON json_t *known = json_object();
    AUTO_FD int project_fd = dir_open(logs_fd, project, e);
    /* A row is committed before its directory is made, so listing first cannot catch a new one. */
    if (project_fd < 0 || dir_each(project_fd, note_session_dir, names, e) < 0 ||
        db_run(service->db,
               "SELECT id FROM sessions WHERE has_logs = 1 AND node_id = $1 AND project_id = $2",
               DB_ARGS(DB_STR(service->node), DB_STR(project)), db_collect_keys, known, e) < 0)
        return err_code(e);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        if (!json_object_get(known, name) && file_remove_tree(project_fd, name, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int trim_project(struct service *service, const struct project_row *project, struct err *e)
{
    struct purge_cutoffs cutoffs;
    if (purge_find_cutoffs(service->db, project->id, clock_earliest_ms(), &cutoffs, e) < 0 ||
        (cutoffs.sessions && clear_logs_of(service, project, cutoffs.sessions, e) < 0))
        return err_code(e);
    if (cutoffs.activity)
        log_warning("project %s has reached the limit of the activity log, which drops its oldest"
                    " entries",
                    project->name);
    int count = 1;
    while (count > 0 && !service_is_closing(service))
        count = purge_excess_rows(service->db, project->id, &cutoffs, e);
    return count < 0 ? count : metering_merge_excess(service, project->id, e);
}

/*
 * Whatever adds rows also leaves an entry in the activity log, so idle projects are passed over.
 * The live host with the lowest id looks at the rest, and the others at those whose logs they have.
 */
static int trim_projects(struct service *service, int64_t active_since, struct err *e)
{
    AUTO_ROWS struct rows projects = {0};
    int result = rows_select(
        service->db, &project_table,
        "WHERE EXISTS (SELECT 1 FROM activity WHERE project_id = projects.id AND created_at >= $1)"
        " AND (NOT EXISTS (SELECT 1 FROM nodes WHERE gone = 0 AND nodes.id < $2) OR EXISTS"
        " (SELECT 1 FROM sessions WHERE has_logs = 1 AND node_id = $2 AND project_id = "
        "projects.id))",
        DB_ARGS(DB_INT(active_since), DB_STR(service->node)), &projects, e);
    for (size_t i = 0; result >= 0 && i < projects.count && !service_is_closing(service); i++)
        result = trim_project(service, rows_at(&projects, i), e);
    return result;
}

static int purge_by_age(struct service *service, struct err *e)
{
    int count = 1;
    while (count > 0 && !service_is_closing(service))
        count = purge_old_rows(service->db, clock_earliest_ms(), e);
    if (count < 0 || metering_merge_old(service, clock_earliest_ms(), e) < 0)
        return err_code(e);
    if (!db_is_shared(service->db))
        return 0;
    return dir_each(service->logs_fd, remove_orphaned_logs, service, e);
}

/* The first round comes soon after the start, since a daemon may never run for a whole hour. */
static int purge_rows(struct service *service, struct err *e)
{
    int64_t now = clock_steady_ms();
    int64_t every = db_is_shared(service->db) ? SHARED_TRIM_EVERY : TRIM_EVERY;
    if (now < service->expiry->next_trim)
        return 0;
    service->expiry->next_trim = now + every;
    if (now < service->expiry->next_purge)
        return trim_projects(service, clock_earliest_ms() - 2 * every, e);
    service->expiry->next_purge = now + PURGE_EVERY;
    return purge_by_age(service, e) < 0 ? err_code(e) : trim_projects(service, 0, e);
}

int expiry_start(struct service *service, struct err *e)
{
    if (service_add_state(service, expiry, e) < 0 ||
        periodic_job_start(service, "expiring snapshots", expiry_delete_snapshots, 5 * SECOND_MS,
                           e) < 0 ||
        periodic_job_start(service, "deleting expired sandboxes", sandboxes_delete_expired,
                           5 * SECOND_MS, e) < 0 ||
        periodic_job_start(service, "clearing logs", clear_old_logs, 5 * SECOND_MS, e) < 0)
        return err_code(e);
    return periodic_job_start(service, "purging old rows", purge_rows, 5 * SECOND_MS, e);
}
