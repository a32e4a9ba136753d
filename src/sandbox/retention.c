#include "sandbox/retention.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/background.h"
#include "sandbox/recovery.h"
#include "sandbox/snapshots.h"
#include "sandbox/tenant.h"

/* Long enough for the forks that asked for such a snapshot to have started from it. */
#define PASSING_SNAPSHOT_GRACE MINUTE_MS
#define SHARED_LOG_SWEEP_EVERY (10 * MINUTE_MS)
#define KEEP_LOGS (7 * DAY_MS)
#define KEEP_ENDED_ROWS (30 * DAY_MS)
#define KEEP_ACTIVITY (90 * DAY_MS)

int retention_expire_snapshots(struct service *service, struct err *e)
{
    int64_t now = clock_wall_ms();
    if (snapshots_delete_where(service, "expires_at > 0 AND expires_at <= $1", DB_ARGS(DB_INT(now)),
                               e) < 0)
        return err_code(e);
    return snapshots_delete_where(
        service, "method IN ('fork', 'checkpoint') AND last_used_at < $1 AND " SNAPSHOT_IS_UNUSED,
        DB_ARGS(DB_INT(now - PASSING_SNAPSHOT_GRACE)), e);
}

static int clear_logs(struct service *service, struct tenant *tenant,
                      const struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_FD int project_fd = dir_make(service->claims_fd, tenant->project, e);
    if (project_fd < 0 || file_remove_tree(project_fd, session->id, e) < 0 ||
        transaction_begin(&transaction, service->db, e) < 0 ||
        db_run(service->db, "UPDATE sessions SET has_logs = 0 WHERE id = $1",
               DB_ARGS(DB_STR(session->id)), NULL, NULL, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    uint64_t used = tenant->logs.used, freed = (uint64_t)session->log_bytes;
    tenant->logs.used -= freed < used ? freed : used;
    return 0;
}

/* Oldest first: those past their time, and more while the project is near its quota. */
static int clear_logs_of(struct service *service, const struct project_row *project, struct err *e)
{
    struct tenant *tenant;
    if (tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    while (!service_is_closing(service)) {
        AUTO(session_row_clear) struct session_row oldest = {0};
        bool crowded = tenant_logs_are_crowded(service, project->id);
        int64_t before = clock_wall_ms() - (crowded ? 0 : KEEP_LOGS);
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

static int visit_claims(void *service, int dir_fd, const char *name, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    int found = row_get(((struct service *)service)->db, &project_table, name, &project, e);
    if (found <= 0)
        return found;
    return project.deleted_at ? file_remove_tree(dir_fd, name, e)
                              : clear_logs_of(service, &project, e);
}

static int visit_crowded_claims(void *service, int dir_fd, const char *name, struct err *e)
{
    return tenant_logs_are_crowded(service, name) ? visit_claims(service, dir_fd, name, e) : 0;
}

/* A full sweep costs queries for every project, which many hosts together can seldom afford. */
static int clear_old_logs(struct service *service, struct err *e)
{
    int64_t now = clock_steady_ms();
    if (db_is_shared(service->db) && now < service->next_log_sweep)
        return dir_each(service->claims_fd, visit_crowded_claims, service, e);
    service->next_log_sweep = now + SHARED_LOG_SWEEP_EVERY;
    return dir_each(service->claims_fd, visit_claims, service, e);
}

static int purge_rows(struct service *service, struct err *e)
{
    static const struct {
        const char *sql;
        int64_t age;
    } purges[] = {
        {"DELETE FROM sessions WHERE ended_at BETWEEN 1 AND $1 AND has_logs = 0 AND disk_name = ''"
         " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sessions.sandbox_id"
         " AND session_id = sessions.id)",
         KEEP_ENDED_ROWS},
        {"DELETE FROM snapshots WHERE status <> 'created' AND updated_at < $1"
         " AND id NOT IN (SELECT disk_parent FROM sessions WHERE disk_name <> '')",
         KEEP_ENDED_ROWS},
        {"DELETE FROM tokens WHERE revoked_at BETWEEN 1 AND $1 OR expires_at BETWEEN 1 AND $1",
         KEEP_ACTIVITY},
        {"DELETE FROM activity WHERE created_at < $1", KEEP_ACTIVITY},
    };
    for (size_t i = 0; i < COUNT_OF(purges); i++) {
        if (db_run(service->db, purges[i].sql, DB_ARGS(DB_INT(clock_wall_ms() - purges[i].age)),
                   NULL, NULL, e) < 0)
            return err_code(e);
    }
    return 0;
}

int retention_start(struct service *service, struct err *e)
{
    if (chore_start(service, "expiring snapshots", retention_expire_snapshots, 5 * SECOND_MS, e) <
            0 ||
        chore_start(service, "clearing logs", clear_old_logs, 5 * SECOND_MS, e) < 0 ||
        chore_start(service, "recovery", recovery_run, MINUTE_MS, e) < 0)
        return err_code(e);
    return chore_start(service, "purging old rows", purge_rows, HOUR_MS, e);
}
