#include "service/service.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/disk_quota.h"
#include "cluster/nodes.h"
#include "gc/expiry.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/admission.h"
#include "sandbox/live.h"
#include "sandbox/recovery.h"
#include "sandbox/usage.h"
#include "sandbox/watch.h"
#include "service/jobs.h"

static int keep_identity(void *out, const char *const *columns, size_t count, struct err *e)
{
    buf_add_text(out, columns[0]);
    return buf_check(out, e);
}

/* New keys beside an old database would make every snapshot look forged, so that is refused. */
static int open_keys(struct service *service, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_BUF struct buf expected = {0};
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        db_run(service->db, "SELECT key_identity FROM installation", NULL, keep_identity, &expected,
               e) < 0)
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
    if (first_start && db_run(service->db, "INSERT INTO installation VALUES ($1)",
                              DB_ARGS(DB_STR(identity)), NULL, NULL, e) < 0)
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

int service_open(struct service *service, struct err *e)
{
    pthread_mutex_init(&service->upkeep, NULL);
    pthread_mutex_init(&service->lock, NULL);
    pthread_cond_init(&service->changed, NULL);
    pthread_cond_init(&service->closed_signal, NULL);
    service->disks_fd = dir_make(service->data_dir_fd, "disks", e);
    service->logs_fd = dir_make(service->data_dir_fd, "claims", e);
    service->unfinished_fd = dir_make(service->data_dir_fd, "unfinished", e);
    if (service->disks_fd < 0 || service->logs_fd < 0 || service->unfinished_fd < 0 ||
        db_open(service->config.database, service->data_dir_fd, &service->db, e) < 0 ||
        open_keys(service, e) < 0 || ensure_default_project(service, e) < 0 ||
        activity_open(service, e) < 0 || node_join(service, e) < 0 ||
        recovery_run(service, e) < 0 || watch_start(service, e) < 0 ||
        usage_start(service, e) < 0 || disk_quota_start(service, e) < 0 ||
        retention_start(service, e) < 0)
        return err_code(e);
    return 0;
}

void service_wind_down(struct service *service)
{
    {
        LOCKED(&service->lock);
        service->closing = true;
    }
    watch_stop_all(service);
}

void service_close(struct service *service)
{
    background_finish(service);
    if (service->activity)
        activity_close(service);
    if (*service->node)
        node_leave(service);
    tenants_free(service);
    if (service->keyring)
        keyring_close(service->keyring);
    if (service->db)
        db_close(service->db);
    fd_drop(&service->disks_fd);
    fd_drop(&service->logs_fd);
    fd_drop(&service->unfinished_fd);
}

bool service_is_closing(struct service *service)
{
    LOCKED(&service->lock);
    return service->closing;
}

int service_check_ready(struct service *service, struct err *e)
{
    if (db_run(service->db, "SELECT 1", NULL, NULL, NULL, e) < 0) {
        log_error("%s", e->text);
        return err_refuse(e, -EAGAIN, "unavailable", "the database cannot be reached");
    }
    return node_check_open(service, e) < 0 ? err_code(e) : admission_check_space(service, e);
}
