#include "sandbox/lists.h"

#include <inttypes.h>

#include "project/activity.h"

/* The SQL is put together from our own fixed pieces; the tenant's texts go in `args`. */
struct list_filter {
    struct db_value args[PAGE_FILTER_MAX_ARGS + 1];
    size_t count;
};

/* Returns the value's number. */
static size_t add_arg(struct list_filter *filter, const char *value)
{
    filter->args[filter->count] = DB_STR(value);
    return ++filter->count;
}

static void write_filter(const struct list_query *query, struct list_filter *filter,
                         struct buf *sql)
{
    static const char *const statuses[] = {[ONLY_RUNNING] = "= 'running'",
                                           [ONLY_STOPPING] = "= 'stopping'",
                                           [ONLY_STOPPED] = "= 'stopped'",
                                           [NOT_STOPPED] = "<> 'stopped'"};
    if (query->kind == LIST_FLEET && !query->project)
        buf_add_text(sql, "1 = 1");
    else
        buf_format(sql, "project_id = $%zu", add_arg(filter, query->project));
    if (scope_is_limited(query->scope)) {
        const char *column = query->kind == LIST_SANDBOXES  ? "sandboxes.id"
                             : query->kind == LIST_SESSIONS ? "sessions.sandbox_id"
                                                            : "snapshots.sandbox_id";
        buf_add_text(sql, " AND ");
        filter->count =
            scope_write_condition(query->scope, column, sql, filter->args, filter->count);
    }
    if (query->kind == LIST_SNAPSHOTS)
        buf_add_text(sql, " AND method NOT IN ('build', 'drive')");
    if (query->sandbox_name)
        buf_format(sql, " AND sandbox_name = $%zu", add_arg(filter, query->sandbox_name));
    if (query->created_before)
        buf_format(sql, " AND created_at < %" PRId64, query->created_before);
    if (query->name_prefix) {
        /* '~' sorts after every character that a name may hold. */
        size_t at = add_arg(filter, query->name_prefix);
        buf_format(sql, " AND name >= $%zu AND name < $%zu || '~'", at, at);
    }
    if (query->status != ANY_STATUS)
        buf_format(sql, " AND status %s", statuses[query->status]);
    if (query->created_since) {
        filter->args[filter->count] = DB_INT(query->created_since);
        buf_format(sql, " AND created_at >= $%zu", ++filter->count);
    }
    for (size_t i = 0; i < LIST_MAX_TAGS && query->tags[i].name; i++) {
        size_t name = add_arg(filter, query->tags[i].name);
        buf_format(sql,
                   " AND EXISTS (SELECT 1 FROM tags WHERE sandbox_id = sandboxes.id"
                   " AND tags.name = $%zu AND value = $%zu)",
                   name, add_arg(filter, query->tags[i].value));
    }
}

int list_visit(struct service *service, const struct list_query *query,
               const struct page_request *page, struct buf *next, struct err *e)
{
    static const struct table *const tables[] = {
        [LIST_SANDBOXES] = &sandbox_table, [LIST_FLEET] = &fleet_view,
        [LIST_SESSIONS] = &session_table,  [LIST_SNAPSHOTS] = &snapshot_table,
        [LIST_DRIVES] = &drive_view,       [LIST_ACTIVITY] = &activity_table};
    static const char *const columns[] = {[BY_CREATION] = "created_at",
                                          [BY_NAME] = "name",
                                          [BY_STATUS_CHANGE] = "status_updated_at",
                                          [BY_SNAPSHOT] = "snapshot_id",
                                          [BY_UPDATE] = "updated_at"};
    struct list_filter filter = {0};
    AUTO_BUF struct buf sql = {0};
    write_filter(query, &filter, &sql);
    if (buf_check(&sql, e) < 0 || (query->kind == LIST_ACTIVITY && activity_flush(service, e) < 0))
        return err_code(e);
    const struct page_query wanted = {tables[query->kind], columns[query->order], sql.bytes,
                                      filter.args};
    return page_visit(service->db, &wanted, page, next, e);
}
