#include "sandbox/admission.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "cluster/nodes.h"
#include "project/projects.h"
#include "project/quota.h"
#include "snapshot/layout.h"

#define MEMORY_RESERVE (128 * MIB)
#define DISK_RESERVE (64 * MIB)
/* The wait is inside a transaction, which PostgreSQL ends after five idle seconds. */
#define EARLIER_STARTS_TIMEOUT_MS (4 * SECOND_MS)

/* Only this host adds its own sessions, so the starts that are not yet committed are all here. */
struct admission_list {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct admission *latest;
};

int admissions_open(struct service *service, struct err *e)
{
    return service_add_state(service, admissions, e);
}

#define err_host_full(e, format, ...)                                                              \
    err_refuse(e, -EDQUOT, REFUSED_NO_CAPACITY,                                                    \
               "the host has no room for another sandbox: " format, __VA_ARGS__)

static int check_project(struct service *service, const struct project_row *project, int64_t vcpus,
                         int64_t memory_mb, struct err *e)
{
    int64_t used[QUOTA_COUNT] = {0};
    if (quota_measure_running(service, project, used, e) < 0 ||
        quota_check(project, QUOTA_SANDBOXES, used[QUOTA_SANDBOXES] + 1, e) < 0 ||
        quota_check(project, QUOTA_VCPUS, used[QUOTA_VCPUS] + vcpus, e) < 0 ||
        quota_check(project, QUOTA_MEMORY, used[QUOTA_MEMORY] + memory_mb * (int64_t)MIB, e) < 0)
        return err_code(e);
    return 0;
}

static int check_promises(struct service *service, struct node_load under_way, int64_t memory_mb,
                          struct err *e)
{
    const struct service_config *config = &service->config;
    struct node_load promised;
    if (node_measure(service, service->node, &promised, e) < 0)
        return err_code(e);
    if (memory_mb > config->max_memory_mb)
        return err_refuse(e, -EINVAL, REFUSED_TOO_MUCH_MEMORY,
                          "`memory_mb` is more than this host's %" PRId64 " MB",
                          config->max_memory_mb);
    if (promised.sandboxes + under_way.sandboxes >= config->max_sandboxes)
        return err_host_full(e, "it runs at most %" PRId64 "; try again soon",
                             config->max_sandboxes);
    if (promised.memory_mb + under_way.memory_mb + memory_mb > config->max_memory_mb)
        return err_host_full(
            e, "%" PRId64 " MB of memory is not free; try again soon, or ask for less", memory_mb);
    return 0;
}

static int check_space(struct service *service, struct err *e)
{
    struct statvfs disk;
    if (fstatvfs(service->disks_fd, &disk) < 0)
        return err_sys(e, "measuring the data directory");
    if ((uint64_t)disk.f_bavail * disk.f_frsize < DISK_RESERVE)
        return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "this host is short of disk space");
    return 0;
}

/* Memory and disk are both overcommitted, so what is really left counts as well. */
static int check_reserves(struct service *service, struct err *e)
{
    AUTO_BUF struct buf meminfo = {0};
    if (file_read(AT_FDCWD, "/proc/meminfo", 64 * KIB, &meminfo, e) < 0)
        return err_code(e);
    const char *line = strstr(buf_text(&meminfo), "MemAvailable:");
    if (line && strtoull(strchr(line, ':') + 1, NULL, 10) * KIB < MEMORY_RESERVE)
        return err_host_full(e, "it is short of %s", "memory");
    int result = check_space(service, e);
    return result == -EAGAIN ? err_host_full(e, "it is short of %s", "disk space") : result;
}

int admission_check(struct service *service, const struct project_row *project, int64_t vcpus,
                    int64_t memory_mb, struct err *e)
{
    if (check_project(service, project, vcpus, memory_mb, e) < 0 ||
        check_promises(service, (struct node_load){0}, memory_mb, e) < 0)
        return err_code(e);
    return check_reserves(service, e);
}

/* Returns what the starts before it hold. */
static struct node_load join(struct admission_list *list, struct admission *admission)
{
    struct node_load under_way = {0};
    LOCKED(&list->lock);
    admission->list = list;
    admission->earlier = list->latest;
    list->latest = admission;
    for (const struct admission *other = admission->earlier; other; other = other->earlier) {
        under_way.sandboxes++;
        under_way.memory_mb += other->memory_mb;
    }
    return under_way;
}

static bool await_earlier(struct admission *admission)
{
    struct admission_list *list = admission->list;
    int64_t deadline = clock_steady_ms() + EARLIER_STARTS_TIMEOUT_MS;
    LOCKED(&list->lock);
    while (admission->earlier && clock_wait_until(&list->ended, &list->lock, deadline))
        continue;
    return !admission->earlier;
}

/*
 * An earlier start may fail, or commit in time to be counted twice. So a start that fits beside all
 * of them goes on at once, and one that does not is judged again when they have ended.
 */
int admission_begin(struct admission *admission, struct service *service,
                    const struct project_row *project, int64_t vcpus, int64_t memory_mb,
                    struct err *e)
{
    if (check_project(service, project, vcpus, memory_mb, e) < 0)
        return err_code(e);
    admission->memory_mb = memory_mb;
    struct node_load under_way = join(service->admissions, admission);
    int result = check_promises(service, under_way, memory_mb, e);
    if (result == -EDQUOT && under_way.sandboxes > 0 && await_earlier(admission))
        result = check_promises(service, (struct node_load){0}, memory_mb, e);
    pause_point("start-admitted");
    return result < 0 ? result : check_reserves(service, e);
}

void admission_end(struct admission *admission)
{
    struct admission_list *list = TAKE(admission->list);
    if (!list)
        return;
    LOCKED(&list->lock);
    struct admission **link = &list->latest;
    while (*link != admission)
        link = &(*link)->earlier;
    *link = admission->earlier;
    pthread_cond_broadcast(&list->ended);
}

int admission_check_ready(struct service *service, struct err *e)
{
    if (db_exec(service->db, "SELECT 1", NULL, e) < 0) {
        log_error("%s", e->text);
        return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "the database cannot be reached");
    }
    return node_check_open(service, e) < 0 ? err_code(e) : check_space(service, e);
}

int admission_check_store(struct service *service, const char *project_id, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, project_id, &project, e) < 0)
        return err_code(e);
    return quota_check(&project, QUOTA_STORED, project.stored_bytes + RECORD_COST, e);
}
