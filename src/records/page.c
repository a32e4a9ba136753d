#include "records/page.h"

#include <string.h>

#include "base/base64.h"
#include "base/fields.h"
#include "base/text.h"

/* A row's settings can take hundreds of kilobytes, so such rows are read a few at a time. */
enum { BATCH_ROWS = 25 };

static const struct table_column *column_named(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (text_equal(table->columns[i].name, name))
            return &table->columns[i];
    }
    abort();
}

/* A cursor is [column, value, id] of the last row shown, as base64url JSON. */
static void write_cursor(struct buf *out, const struct table *table,
                         const struct table_column *sort, const char *row)
{
    const void *member = row + sort->offset;
    json_t *value =
        sort->type == COLUMN_NUMBER ? json_integer(*(const int64_t *)member) : json_string(member);
    AUTO_JSON json_t *cursor =
        json_pack("[sos]", sort->name, value, row + table->columns[0].offset);
    AUTO_BUF struct buf text = {0};
    json_append(&text, cursor);
    out->failed |= text.failed;
    base64_encode(out, BASE64_URL, buf_text(&text), text.length);
}

/* Fills in two values, which point into `cursor`. */
static int read_cursor(const char *encoded, const struct table_column *sort, json_t **cursor,
                       struct db_value *values, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    const char *column = NULL, *id = NULL;
    json_t *value = NULL;
    if (!base64_decode(&text, BASE64_URL, encoded, strlen(encoded)) ||
        json_parse(text.bytes, text.length, cursor, e) < 0 ||
        json_unpack(*cursor, "[sos!]", &column, &value, &id) < 0 ||
        !text_equal(column, sort->name) ||
        json_typeof(value) != (sort->type == COLUMN_NUMBER ? JSON_INTEGER : JSON_STRING))
        return err_bad_request(e, "`cursor` is not the `next` of an earlier page of this list");
    values[0] = json_is_string(value) ? DB_STR(json_string_value(value))
                                      : DB_INT(json_integer_value(value));
    values[1] = DB_STR(id);
    return 0;
}

/* Keeps only the first `count` rows, which is at least 1, and points `next` after them. */
static void truncate_page(struct rows *rows, const char *sort_column, size_t count,
                          struct buf *next)
{
    while (rows->count > count)
        row_clear(rows->table, rows_at(rows, --rows->count));
    buf_truncate(next, 0);
    write_cursor(next, rows->table, column_named(rows->table, sort_column),
                 rows_at(rows, count - 1));
}

static int select_page(struct db *db, const struct page_query *query,
                       const struct page_request *request, struct rows *out, struct buf *next,
                       struct err *e)
{
    const struct table_column *sort = column_named(query->table, query->sort_column);
    const char *direction = request->ascending ? "ASC" : "DESC";
    struct db_value values[PAGE_FILTER_MAX_ARGS + 4] = {{0}};
    size_t count = 0;
    for (; count < PAGE_FILTER_MAX_ARGS && query->args[count].type != DB_END; count++)
        values[count] = query->args[count];

    AUTO_JSON json_t *cursor = NULL;
    AUTO_BUF struct buf tail = {0};
    buf_format(&tail, "WHERE %s", query->filter);
    if (request->cursor) {
        if (read_cursor(request->cursor, sort, &cursor, values + count, e) < 0)
            return err_code(e);
        buf_format(&tail, " AND (%s, id) %s ($%zu, $%zu)", sort->name,
                   request->ascending ? ">" : "<", count + 1, count + 2);
        count += 2;
    }
    /* One row more than asked for shows whether there is a next page. */
    values[count++] = DB_INT(request->limit + 1);
    buf_format(&tail, " ORDER BY %s %s, id %s LIMIT $%zu", sort->name, direction, direction, count);
    if (buf_check(&tail, e) < 0 || rows_select(db, query->table, tail.bytes, values, out, e) < 0)
        return err_code(e);
    if (out->count > (size_t)request->limit)
        truncate_page(out, sort->name, (size_t)request->limit, next);
    return buf_check(next, e);
}

static void visit_rows(const struct rows *rows, const struct page_request *request)
{
    for (size_t i = 0; i < rows->count; i++)
        request->visit(request->context, rows_at(rows, i));
}

/* Reads the whole rows for the next batch of `keys`, in their order, but for any deleted since. */
static int select_batch(struct db *db, const struct table *table, const struct rows *keys,
                        size_t first, struct rows *out, struct err *e)
{
    AUTO_BUF struct buf tail = {0}, order = {0};
    struct db_value ids[BATCH_ROWS + 1] = {{0}};
    for (size_t i = 0; i < BATCH_ROWS && first + i < keys->count; i++) {
        ids[i] = DB_STR((const char *)rows_at(keys, first + i) + table->columns[0].offset);
        buf_format(&tail, "%s$%zu", i ? ", " : "WHERE id IN (", i + 1);
        buf_format(&order, " WHEN $%zu THEN %zu", i + 1, i);
    }
    buf_format(&tail, ") ORDER BY CASE id%s END", buf_text(&order));
    if (buf_check(&order, e) < 0 || buf_check(&tail, e) < 0)
        return err_code(e);
    return rows_select(db, table, tail.bytes, ids, out, e);
}

static int visit_in_batches(struct db *db, const struct page_query *query,
                            const struct page_request *request, struct rows *keys, struct buf *next,
                            struct err *e)
{
    AUTO_ROWS struct rows batch = {0};
    size_t json_bytes = 0;
    for (size_t done = 0; done < keys->count; done += BATCH_ROWS) {
        if (json_bytes >= PAGE_MAX_BYTES) {
            truncate_page(keys, query->sort_column, done, next);
            break;
        }
        if (select_batch(db, query->table, keys, done, &batch, e) < 0)
            return err_code(e);
        visit_rows(&batch, request);
        json_bytes += batch.json_bytes;
    }
    return buf_check(next, e);
}

int page_visit(struct db *db, const struct page_query *query, const struct page_request *request,
               struct buf *next, struct err *e)
{
    /* A long page is sorted once without its JSON columns, which are then read in batches. */
    const struct table *whole = query->table;
    struct table_column columns[TABLE_MAX_COLUMNS];
    struct table light = {whole->name, whole->row_size, columns, 0};
    for (size_t i = 0; i < whole->column_count; i++) {
        if (request->limit <= BATCH_ROWS || !column_holds_json(&whole->columns[i]))
            columns[light.column_count++] = whole->columns[i];
    }
    struct page_query first_pass = *query;
    first_pass.table = &light;
    AUTO_ROWS struct rows rows = {0};
    if (select_page(db, &first_pass, request, &rows, next, e) < 0)
        return err_code(e);
    if (light.column_count < whole->column_count)
        return visit_in_batches(db, query, request, &rows, next, e);
    visit_rows(&rows, request);
    return 0;
}
