/* A project's lists: sandboxes, sessions, snapshots and activity. */
#include <string.h>

#include "api/list_page.h"
#include "api/paging.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"

enum { MAX_TAG_FILTERS = 5 };

/* The SQL is put together from our own fixed pieces; what the tenant sent goes in `args`. */
struct filter {
    struct buf sql;
    struct db_value args[PAGE_FILTER_MAX_ARGS + 1];
    size_t count;
    char *tag_names[MAX_TAG_FILTERS];
};

static void filter_free(struct filter *filter)
{
    buf_free(&filter->sql);
    for (size_t i = 0; i < MAX_TAG_FILTERS; i++)
        free(filter->tag_names[i]);
}

/* Returns the value's number. */
static size_t filter_arg(struct filter *filter, const char *value)
{
    filter->args[filter->count] = DB_STR(value);
    return ++filter->count;
}

static void filter_by_project(struct filter *filter, const struct request *request)
{
    buf_format(&filter->sql, "project_id = $%zu", filter_arg(filter, request_project(request)));
}

static int reply_page(struct request *request, const struct table *table,
                      const struct filter *filter, const struct page_request *wanted, struct err *e)
{
    if (buf_check(&filter->sql, e) < 0)
        return err_code(e);
    return reply_list_page(request, table, (struct row_filter){filter->sql.bytes, filter->args},
                           wanted, e);
}

static int filter_by_tags(struct filter *filter, const struct request *request, struct err *e)
{
    const char *tag;
    for (size_t i = 0; (tag = request_query_at(request, "tags", i)); i++) {
        const char *colon = strchr(tag, ':');
        if (!colon || i == MAX_TAG_FILTERS)
            return err_bad_request(e, "`tags` is name:value, at most %d times", MAX_TAG_FILTERS);
        filter->tag_names[i] = strndup(tag, (size_t)(colon - tag));
        if (!filter->tag_names[i])
            return err_no_memory(e);
        size_t name = filter_arg(filter, filter->tag_names[i]);
        buf_format(&filter->sql,
                   " AND EXISTS (SELECT 1 FROM tags WHERE sandbox_id = sandboxes.id"
                   " AND tags.name = $%zu AND value = $%zu)",
                   name, filter_arg(filter, colon + 1));
    }
    return 0;
}

static int read_sort(const struct request *request, struct page_request *wanted, struct err *e)
{
    static const char *const columns[][2] = {{"createdAt", "created_at"},
                                             {"name", "name"},
                                             {"statusUpdatedAt", "status_updated_at"},
                                             {"currentSnapshotId", "snapshot_id"}};
    const char *sort = request_query(request, "sortBy");
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!sort || text_equal(sort, columns[i][0])) {
            wanted->sort_column = columns[i][1];
            return 0;
        }
    }
    return err_bad_request(
        e, "`sortBy` must be createdAt, name, statusUpdatedAt or currentSnapshotId");
}

static int list_sandboxes(struct request *request, struct err *e)
{
    AUTO(filter_free) struct filter filter = {0};
    struct page_request wanted;
    filter_by_project(&filter, request);
    const char *prefix = request_query(request, "namePrefix");
    if (prefix) {
        /* '~' sorts after every character that a name may hold. */
        size_t at = filter_arg(&filter, prefix);
        buf_format(&filter.sql, " AND name >= $%zu AND name < $%zu || '~'", at, at);
    }
    if (paging_read(request, &wanted, e) < 0 || read_sort(request, &wanted, e) < 0 ||
        filter_by_tags(&filter, request, e) < 0)
        return err_code(e);
    return reply_page(request, &sandbox_table, &filter, &wanted, e);
}

static int list_by_age(struct request *request, const struct table *table, const char *sandbox,
                       struct err *e)
{
    AUTO(filter_free) struct filter filter = {0};
    struct page_request wanted;
    filter_by_project(&filter, request);
    if (sandbox)
        buf_format(&filter.sql, " AND sandbox_name = $%zu", filter_arg(&filter, sandbox));
    if (paging_read(request, &wanted, e) < 0)
        return err_code(e);
    return reply_page(request, table, &filter, &wanted, e);
}

static int list_sessions(struct request *request, struct err *e)
{
    return list_by_age(request, &session_table, request_query(request, "name"), e);
}

static int list_snapshots(struct request *request, struct err *e)
{
    return list_by_age(request, &snapshot_table, request_query(request, "name"), e);
}

static int list_activity(struct request *request, struct err *e)
{
    if (activity_flush(request_service(request), e) < 0)
        return err_code(e);
    return list_by_age(request, &activity_table, NULL, e);
}

static const struct route list_routes[] = {
    {"GET", "/v2/sandboxes", list_sandboxes, .access = ACCESS_READ, .answers_head = true},
    {"GET", "/v2/sandboxes/sessions", list_sessions, .access = ACCESS_READ, .answers_head = true},
    {"GET", "/v2/sandboxes/snapshots", list_snapshots, .access = ACCESS_READ, .answers_head = true},
    {"GET", "/v1/activity", list_activity, .access = ACCESS_READ, .answers_head = true},
    {0},
};
REGISTER_ROUTES(list_routes);
