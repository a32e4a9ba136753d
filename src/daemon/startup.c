#include "daemon/startup.h"

#include "base/file.h"
#include "base/text.h"
#include "build/background.h"
#include "build/step_lock.h"
#include "catalog/disk_quota.h"
#include "catalog/memory_file.h"
#include "catalog/prefetch_lists.h"
#include "catalog/shared_caches.h"
#include "cluster/nodes.h"
#include "gc/expiry.h"
#include "gc/schedule.h"
#include "gc/survey.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/admission.h"
#include "sandbox/live.h"
#include "sandbox/recovery.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/session_network.h"
#include "sandbox/snapshot_reader.h"
#include "sandbox/takeover.h"
#include "sandbox/usage.h"
#include "sandbox/watch.h"
#include "service/jobs.h"

/* New keys beside an old database would make every snapshot look forged, so that is refused. */
static int open_keys(struct service *service, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_BUF struct buf expected = {0};
    if (transaction_begin_alone(&transaction, service->db, e) < 0 ||
        db_text(service->db, "SELECT key_identity FROM installation", NULL, &expected, e) < 0)
        return err_code(e);
    bool first_start = expected.length == 0;
    int dir_fd = dir_make(service->data_dir_fd, "keys", e);
    if (dir_fd < 0 || keyring_open(dir_fd, first_start, &service->keyring, e) < 0)
        return first_start ? err_code(e)
                           : err_wrap(e, "this database needs its installation's keys/ directory");
    const char *identity = keyring_identity(service->keyring);
    if (!first_start && !text_equal(identity, expected.bytes))
        return err_set(e, -EKEYREJECTED,
                       "keys/ belongs to another installation than the database does; "
                       "copy it from a backup or from another host");
    if (first_start && db_exec(service->db, "INSERT INTO installation VALUES ($1)",
                               DB_ARGS(DB_STR(identity)), e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int ensure_default_project(struct service *service, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    int result = project_find(service, DEFAULT_PROJECT, &project, e);
    if (result == -ENOENT)
        result = project_create(service, DEFAULT_PROJECT, NULL, &project, e);
    return result == -EEXIST ? 0 : result;
}

/* The directories keep the names that the first release gave them. */
static int open_storage(struct service *service, struct err *e)
{
    service->disks_fd = dir_make(service->data_dir_fd, "disks", e);
    service->logs_fd = dir_make(service->data_dir_fd, "claims", e);
    service->intents_fd = dir_make(service->data_dir_fd, "unfinished", e);
    if (service->disks_fd < 0 || service->logs_fd < 0 || service->intents_fd < 0 ||
        db_open(service->config.database, service->data_dir_fd, &service->db, e) < 0)
        return err_code(e);
    db_limit_connections(service->db, (size_t)service->config.database_connections);
    return open_keys(service, e);
}

static int join_cluster(struct service *service, struct err *e)
{
    static const struct node_hooks hooks = {recovery_disown_strays, recovery_end_sessions_of};
    return node_join(service, &hooks, e);
}

int service_open(struct service *service, struct err *e)
{
    /* clang-format off */
    static int (*const steps[])(struct service *, struct err *) = {
        open_storage, ensure_default_project,
        /* Each module's state comes before any job that could use it. */
        jobs_open, tenants_open, disk_servers_open, memory_files_open, sandbox_locks_open, live_open,
        admissions_open, shared_caches_open, prefetch_lists_open,
        snapshot_readers_open, step_locks_open, gc_open, activity_open,
        join_cluster, takeover_run, recovery_start, watch_start, usage_start, disk_quota_start, expiry_start,
        background_builds_start, shared_caches_start, prefetch_lists_start,
        session_network_start, collect_in_background,
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i](service, e) < 0)
            return err_code(e);
    }
    return 0;
}

void service_wind_down(struct service *service)
{
    service->closing = true; /* The watch stops each session once it sees this. */
    live_await_none(service);
}

void service_close(struct service *service)
{
    if (service->jobs)
        jobs_finish(service);
    if (service->activity)
        activity_close(service);
    if (*service->node)
        node_leave(service);
    if (service->shared_caches)
        shared_caches_close(service);
    if (service->recordings)
        prefetch_lists_close(service);
    if (service->tenants)
        tenants_close(service);
    void *states[] = {service->jobs,         service->activity,      service->tenants,
                      service->disk_servers, service->membership,    service->sandbox_locks,
                      service->live,         service->readers,       service->gc,
                      service->expiry,       service->step_locks,    service->memory_files,
                      service->admissions,   service->shared_caches, service->recordings};
    for (size_t i = 0; i < COUNT_OF(states); i++)
        free(states[i]);
    if (service->keyring)
        keyring_close(service->keyring);
    if (service->db)
        db_close(service->db);
    fd_drop(&service->disks_fd);
    fd_drop(&service->logs_fd);
    fd_drop(&service->intents_fd);
}
