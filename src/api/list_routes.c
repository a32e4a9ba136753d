/* A project's lists: sandboxes, sessions, snapshots and activity. */
#include <string.h>
#include <sys/param.h>

#include "api/objects.h"
#include "api/paging.h"
#include "base/fields.h"
#include "base/text.h"
#include "sandbox/activity.h"

enum { MAX_TAG_FILTERS = 5 };
/* A row's settings can take hundreds of kilobytes, so rows are read a few at a time. */
enum { BATCH_ROWS = 25, PAGE_MAX_BYTES = 8 << 20 };

static json_t *activity_json(const struct activity_row *entry)
{
    return json_pack("{ss sI ss ss ss sI}", "id", entry->id, "at", entry->created_at, "actor",
                     entry->actor, "action", entry->verb, "object", entry->object, "times",
                     entry->times);
}

static json_t *row_json(const struct table *table, const void *row)
{
    return table == &sandbox_table    ? sandbox_json(row)
           : table == &session_table  ? session_json(row)
           : table == &snapshot_table ? snapshot_json(row)
                                      : activity_json(row);
}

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

/* The length of the tenant's JSON in a row, whether or not the list shows it. */
static size_t settings_length(const struct table *table, const void *row)
{
    const json_t *settings = table == &sandbox_table ? ((const struct sandbox_row *)row)->settings
                             : table == &session_table
                                 ? ((const struct session_row *)row)->network_policy
                                 : NULL;
    return settings ? json_dumpb(settings, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII) : 0;
}

/* A page is kept as text, which is several times smaller than its parsed rows. */
struct listing {
    struct buf text, next;
    size_t count, settings_bytes;
};

static void listing_free(struct listing *listing)
{
    buf_free(&listing->text);
    buf_free(&listing->next);
}

static int add_batch(struct db *db, const struct table *table, const struct filter *filter,
                     struct page_request wanted, struct listing *listing, struct err *e)
{
    AUTO(page_free) struct page batch = {0};
    wanted.limit -= (int64_t)listing->count;
    if (table == &sandbox_table || table == &session_table)
        wanted.limit = MIN(wanted.limit, BATCH_ROWS);
    if (listing->next.length)
        wanted.cursor = listing->next.bytes;
    if (page_select(db, table, filter->sql.bytes, filter->args, &wanted, &batch, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < batch.rows.count; i++) {
        AUTO_JSON json_t *item = row_json(table, rows_at(&batch.rows, i));
        buf_add_text(&listing->text, listing->count++ ? "," : "");
        json_append(&listing->text, item);
        listing->settings_bytes += settings_length(table, rows_at(&batch.rows, i));
    }
    buf_truncate(&listing->next, 0);
    buf_add_text(&listing->next, buf_text(&batch.next));
    return buf_check(&listing->next, e);
}

static int reply_page(struct request *request, const struct table *table,
                      const struct filter *filter, const struct page_request *wanted, struct err *e)
{
    AUTO(listing_free) struct listing listing = {0};
    if (buf_check(&filter->sql, e) < 0 || reply_reserve(request, PAGE_MAX_BYTES, e) < 0)
        return err_code(e);
    buf_format(&listing.text, "{\"%s\":[", table->name);
    do {
        if (add_batch(request_service(request)->db, table, filter, *wanted, &listing, e) < 0)
            return err_code(e);
    } while (listing.next.length && listing.count < (size_t)wanted->limit &&
             listing.settings_bytes < PAGE_MAX_BYTES);
    AUTO_JSON json_t *pagination = pagination_json(listing.count, buf_text(&listing.next));
    buf_add_text(&listing.text, "],\"pagination\":");
    json_append(&listing.text, pagination);
    buf_add_text(&listing.text, "}");
    if (buf_check(&listing.text, e) < 0)
        return err_code(e);
    return reply_bytes(request, "application/json", listing.text.bytes, listing.text.length, e);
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
