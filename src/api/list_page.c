#include "api/list_page.h"

#include "api/objects.h"
#include "api/paging.h"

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
    const struct table *table;
    struct buf text;
    size_t count, settings_bytes;
};

static void listing_free(struct listing *listing)
{
    buf_free(&listing->text);
}

static void add_rows(struct listing *listing, const struct rows *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        AUTO_JSON json_t *item = row_json(listing->table, rows_at(rows, i));
        buf_add_text(&listing->text, listing->count++ ? "," : "");
        json_append(&listing->text, item);
        listing->settings_bytes += settings_length(listing->table, rows_at(rows, i));
    }
}

/* Adds the whole rows for the next batch of `keys`, in their order, but for any deleted since. */
static int add_batch(struct db *db, const struct rows *keys, size_t first, struct listing *listing,
                     struct err *e)
{
    AUTO_ROWS struct rows rows = {0};
    AUTO_BUF struct buf tail = {0}, order = {0};
    struct db_value ids[BATCH_ROWS + 1] = {{0}};
    for (size_t i = 0; i < BATCH_ROWS && first + i < keys->count; i++) {
        ids[i] = DB_STR((const char *)rows_at(keys, first + i) + keys->table->columns[0].offset);
        buf_format(&tail, "%s$%zu", i ? ", " : "WHERE id IN (", i + 1);
        buf_format(&order, " WHEN $%zu THEN %zu", i + 1, i);
    }
    buf_format(&tail, ") ORDER BY CASE id%s END", buf_text(&order));
    if (buf_check(&order, e) < 0 || buf_check(&tail, e) < 0 ||
        rows_select(db, listing->table, tail.bytes, ids, &rows, e) < 0)
        return err_code(e);
    add_rows(listing, &rows);
    return 0;
}

/* Sorts once, without the columns of JSON, and ends the page early if those turn out large. */
static int list_in_batches(struct db *db, struct row_filter filter,
                           const struct page_request *wanted, struct listing *listing,
                           struct buf *next, struct err *e)
{
    struct table light = *listing->table;
    AUTO_FREE struct table_column *columns = calloc(light.column_count, sizeof *columns);
    AUTO(page_free) struct page keys = {0};
    if (!columns)
        return err_no_memory(e);
    light.columns = columns;
    light.column_count = 0;
    for (size_t i = 0; i < listing->table->column_count; i++) {
        if (listing->table->columns[i].type != COLUMN_JSON)
            columns[light.column_count++] = listing->table->columns[i];
    }
    if (page_select(db, &light, filter.sql, filter.args, wanted, &keys, e) < 0)
        return err_code(e);
    for (size_t done = 0; done < keys.rows.count; done += BATCH_ROWS) {
        if (listing->settings_bytes >= PAGE_MAX_BYTES)
            page_truncate(&keys, wanted->sort_column, done);
        else if (add_batch(db, &keys.rows, done, listing, e) < 0)
            return err_code(e);
    }
    buf_add_text(next, buf_text(&keys.next));
    return buf_check(&keys.next, e);
}

static int list_at_once(struct db *db, struct row_filter filter, const struct page_request *wanted,
                        struct listing *listing, struct buf *next, struct err *e)
{
    AUTO(page_free) struct page page = {0};
    if (page_select(db, listing->table, filter.sql, filter.args, wanted, &page, e) < 0)
        return err_code(e);
    add_rows(listing, &page.rows);
    buf_add_text(next, buf_text(&page.next));
    return 0;
}

int reply_list_page(struct request *request, const struct table *table, struct row_filter filter,
                    const struct page_request *wanted, struct err *e)
{
    AUTO(listing_free) struct listing listing = {.table = table};
    AUTO_BUF struct buf next = {0};
    bool may_be_large =
        (table == &sandbox_table || table == &session_table) && wanted->limit > BATCH_ROWS;
    buf_format(&listing.text, "{\"%s\":[", table->name);
    if (reply_reserve(request, PAGE_MAX_BYTES, e) < 0 ||
        (may_be_large ? list_in_batches : list_at_once)(request_service(request)->db, filter,
                                                        wanted, &listing, &next, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *pagination = pagination_json(listing.count, buf_text(&next));
    buf_add_text(&listing.text, "],\"pagination\":");
    json_append(&listing.text, pagination);
    buf_add_text(&listing.text, "}");
    if (buf_check(&next, e) < 0 || buf_check(&listing.text, e) < 0)
        return err_code(e);
    return reply_bytes(request, "application/json", listing.text.bytes, listing.text.length, e);
}
