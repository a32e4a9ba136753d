/*
 * Each review reads what has been spent before it measures what is in use. A write in between then
 * counts twice until the next review, and only one that is still under way can go uncounted.
 */
#include "catalog/disk_quota.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "project/projects.h"
#include "project/quota.h"
#include "service/jobs.h"
#include "snapshot/open_packs.h"

#define REVIEW_EVERY_MS SECOND_MS
/* More than a project's disks can write between two reviews. */
#define AMPLE_ROOM ((int64_t)(16 * GIB))
/* Storing ahead may take this share of the free stored quota. */
enum { AHEAD_DIVISOR = 4 };

/* The servers of one account. */
struct server_group {
    struct disk_server **servers;
    size_t count;
};

/* A listing omits unfinished packs, so the server's own figure counts if it is larger. */
static int64_t open_bytes_of(struct disk_server *server)
{
    LOCKED(disk_servers_lock(server->service));
    uint64_t reported = server->disk ? disk_read_counters(server->disk).open_bytes : 0;
    return MAX((int64_t)MIN(reported, 2 * server->disk_size + GIB), server->listed_bytes) +
           server->transient_bytes;
}

/* Leaves the project's row in `project`. It is read last, since a commit moves bytes into it. */
static int review_store(struct server_group group, struct project_row *project, struct err *e)
{
    const struct disk_server *first = group.servers[0];
    struct disk_budget *budget = first->account->budget.budget;
    uint64_t spent = budget->store.spent;
    int64_t open_bytes = 0;
    for (size_t i = 0; i < group.count; i++)
        open_bytes += open_bytes_of(group.servers[i]);
    if (project_find(first->service, first->account->project, project, e) < 0)
        return err_code(e);
    int64_t room = MAX(0, quota_limit(project, QUOTA_STORED) - project->stored_bytes);
    budget->kept_for_snapshots = room - room / AHEAD_DIVISOR;
    budget->store.allowed = spent + (uint64_t)(room - open_bytes);
    return 0;
}

struct overlay_count {
    json_t *by_folder;
    int64_t total;
};

static int count_row(void *context, const char *const *columns, size_t count, struct err *e)
{
    struct overlay_count *overlays = context;
    if (*columns[0])
        return json_object_set_new(overlays->by_folder, columns[0], json_null()) < 0
                   ? err_no_memory(e)
                   : 0;
    overlays->total += strtoll(columns[1], NULL, 10);
    return 0;
}

/*
 * The measurement goes by the rows, because a disk has one even while it has no server: between its
 * server's end and its session's, and between a resume and the next server. A reader's disk has
 * only a server.
 */
static int measure_overlays(struct server_group group, int64_t *total, struct err *e)
{
    struct service *service = group.servers[0]->service;
    AUTO_JSON json_t *by_folder = json_object();
    struct overlay_count overlays = {.by_folder = by_folder};
    if (db_run(service->db,
               "SELECT CASE WHEN unsaved = 0 THEN id ELSE '' END, SUM(overlay_bytes)"
               " FROM disks WHERE project_id = $1 AND (unsaved = 1 OR node_id = $2) GROUP BY 1",
               DB_ARGS(DB_STR(group.servers[0]->account->project), DB_STR(service->node)),
               count_row, &overlays, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < group.count; i++) {
        struct disk_server *server = group.servers[i];
        int64_t bytes = overlays_measure(service, server->folder);
        /* A server that only stores an unsaved disk has been counted by that disk's row. */
        bool named = json_object_del(by_folder, server->folder) == 0;
        server->overlay_bytes = named || text_after(server->folder, ID_READER) ? bytes : 0;
        overlays.total += server->overlay_bytes;
    }
    const char *folder;
    json_t *unused;
    json_object_foreach (by_folder, folder, unused)
        overlays.total += overlays_measure(service, folder);
    *total = overlays.total;
    return 0;
}

static int review(struct server_group group, int64_t *overlay_room, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    struct disk_budget *budget = group.servers[0]->account->budget.budget;
    uint64_t spent = budget->overlays.spent;
    int64_t used;
    if (review_store(group, &project, e) < 0 || measure_overlays(group, &used, e) < 0)
        return err_code(e);
    *overlay_room = quota_limit(&project, QUOTA_OVERLAY) - used;
    budget->overlays.allowed = spent + (uint64_t)*overlay_room;
    budget->reviews++;
    return 0;
}

int disk_quota_review(struct disk_server *server, struct err *e)
{
    AUTO(disk_server_list_release) struct disk_server_list list = {0};
    int64_t room;
    if (disk_servers_hold(server->service, server->account, &list, e) < 0)
        return err_code(e);
    return review((struct server_group){list.servers, list.count}, &room, e);
}

int disk_quota_start_server(struct disk_server *server, struct disk_spec *spec, struct err *e)
{
    if (server->account->budget.budget->reviews == 0 && disk_quota_review(server, e) < 0)
        return err_code(e);
    return disk_server_start(server, spec, e);
}

/* It is registered first, since recovery removes a folder that nothing names. */
int disk_quota_start_scratch_server(struct service *service, struct disk_spec *spec,
                                    struct disk_server **out, struct err *e)
{
    char folder[ID_SIZE];
    id_mint(folder, ID_READER);
    if (disk_server_register(service, folder, spec, out, e) < 0)
        return err_code(e);
    AUTO_FD int dir_fd = spec->overlay_dir_fd = dir_make(service->disks_fd, folder, e);
    return dir_fd < 0 ? dir_fd : disk_quota_start_server(*out, spec, e);
}

int disk_quota_review_store(struct disk_server *server, struct err *e)
{
    AUTO(disk_server_list_release) struct disk_server_list list = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    if (disk_servers_hold(server->service, server->account, &list, e) < 0)
        return err_code(e);
    return review_store((struct server_group){list.servers, list.count}, &project, e);
}

/*
 * With no room left, an honest server adds only its map and the filesystem's own bookkeeping. The
 * first such review sets no ceiling, since the server may have used the old budget until its end.
 */
static void enforce_ceiling(struct disk_server *server, int64_t room)
{
    enum { NO_CEILING = 0, CEILING_IS_DUE = -1 };
    int64_t bytes = server->overlay_bytes;
    if (room > 0) {
        server->overlay_ceiling = NO_CEILING;
    } else if (server->overlay_ceiling == NO_CEILING) {
        server->overlay_ceiling = CEILING_IS_DUE;
    } else if (server->overlay_ceiling == CEILING_IS_DUE) {
        server->overlay_ceiling =
            bytes + bytes / 64 + (int64_t)(16 * MIB + server->disk_size / (16 * KIB));
    } else if (bytes > server->overlay_ceiling) {
        LOCKED(disk_servers_lock(server->service));
        if (server->disk)
            disk_kill(server->disk, "went on writing past its project's overlay quota");
    }
}

static int review_if_due(struct server_group group, struct err *e)
{
    struct disk_account *account = group.servers[0]->account;
    struct disk_budget *budget = account->budget.budget;
    uint64_t spent = budget->overlays.spent + budget->store.spent;
    int64_t now = clock_steady_ms(), room;
    if (now < account->next_review && spent == account->spent_at_review)
        return 0;
    if (review(group, &room, e) < 0)
        return err_code(e);
    /* A shared database would otherwise hear about every idle project of every host each second. */
    bool may_rest = db_is_shared(group.servers[0]->service->db) && room > AMPLE_ROOM &&
                    spent == account->spent_at_review;
    account->next_review = may_rest ? now + MINUTE_MS : 0;
    account->spent_at_review = spent;
    for (size_t i = 0; i < group.count; i++)
        enforce_ceiling(group.servers[i], room);
    return 0;
}

static int review_all(struct service *service, struct err *e)
{
    AUTO(disk_server_list_release) struct disk_server_list list = {0};
    int result = disk_servers_hold(service, NULL, &list, e);
    struct err failure;
    for (size_t first = 0, end = 0; first < list.count; first = end) {
        while (end < list.count && list.servers[end]->account == list.servers[first]->account)
            end++;
        /* A project that has been deleted is not found, and its sessions are about to end. */
        int reviewed =
            review_if_due((struct server_group){list.servers + first, end - first}, &failure);
        if (reviewed < 0 && reviewed != -ENOENT) {
            *e = failure;
            result = reviewed;
        }
    }
    return result;
}

/* Returns false if the server says that its packs have not changed since the last listing. */
static bool needs_listing(struct disk_server *server, struct pack_tag *tag, uint64_t *stamp)
{
    LOCKED(disk_servers_lock(server->service));
    *tag = server->tag;
    *stamp =
        server->disk ? disk_read_counters(server->disk).open_packs_stamp : server->listed_stamp;
    return *stamp != server->listed_stamp;
}

/* This is a periodic job of its own, since a listing may wait for the store. */
static int list_open_packs(struct service *service, struct err *e)
{
    AUTO(disk_server_list_release) struct disk_server_list list = {0};
    if (disk_servers_hold(service, NULL, &list, e) < 0)
        return err_code(e);
    int result = 0;
    for (size_t i = 0; i < list.count && !service_is_closing(service); i++) {
        struct disk_server *server = list.servers[i];
        struct open_packs packs = {.store = service->store, .project = server->account->project};
        uint64_t stamp;
        int64_t bytes;
        if (!needs_listing(server, &packs.tag, &stamp))
            continue;
        if (open_packs_measure(&packs, &bytes, e) < 0) {
            result = err_code(e);
            continue;
        }
        LOCKED(disk_servers_lock(service));
        if (memcmp(&server->tag, &packs.tag, sizeof packs.tag) == 0) {
            server->listed_stamp = stamp;
            server->listed_bytes = bytes;
        }
    }
    return result;
}

int disk_quota_start(struct service *service, struct err *e)
{
    if (periodic_job_start(service, "supervising disk servers", disk_servers_supervise, SECOND_MS,
                           e) < 0 ||
        periodic_job_start(service, "reviewing disk budgets", review_all, REVIEW_EVERY_MS, e) < 0)
        return err_code(e);
    return periodic_job_start(service, "measuring open packs", list_open_packs, REVIEW_EVERY_MS, e);
}

int disk_quota_measure_overlays(struct service *service, const char *project, int64_t *bytes,
                                struct err *e)
{
    *bytes = 0;
    if (db_numbers(service->db,
                   "SELECT SUM(overlay_bytes) FROM disks WHERE project_id = $1 AND unsaved = 1",
                   DB_ARGS(DB_STR(project)), bytes, e) < 0)
        return err_code(e);
    *bytes += disk_servers_total(service, project).overlay_bytes;
    return 0;
}
