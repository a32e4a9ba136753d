#include "records/page.h"

#include <string.h>

#include "base/base64.h"
#include "base/fields.h"
#include "base/text.h"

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

void page_truncate(struct page *page, const char *sort_column, size_t count)
{
    const struct table *table = page->rows.table;
    while (page->rows.count > count)
        row_clear(table, rows_at(&page->rows, --page->rows.count));
    buf_truncate(&page->next, 0);
    write_cursor(&page->next, table, column_named(table, sort_column),
                 rows_at(&page->rows, count - 1));
}

int page_select(struct db *db, const struct table *table, const char *filter,
                const struct db_value *args, const struct page_request *request, struct page *out,
                struct err *e)
{
    const struct table_column *sort = column_named(table, request->sort_column);
    const char *direction = request->ascending ? "ASC" : "DESC";
    struct db_value values[PAGE_FILTER_MAX_ARGS + 4] = {{0}};
    size_t count = 0;
    for (; count < PAGE_FILTER_MAX_ARGS && args[count].type != DB_END; count++)
        values[count] = args[count];

    AUTO_JSON json_t *cursor = NULL;
    AUTO_BUF struct buf tail = {0};
    buf_format(&tail, "WHERE %s", filter);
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
    if (buf_check(&tail, e) < 0 || rows_select(db, table, tail.bytes, values, &out->rows, e) < 0)
        return err_code(e);
    if (out->rows.count > (size_t)request->limit)
        page_truncate(out, sort->name, (size_t)request->limit);
    return buf_check(&out->next, e);
}

void page_free(struct page *page)
{
    rows_free(&page->rows);
    buf_free(&page->next);
}
