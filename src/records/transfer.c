/* The tables and columns come from SQLite's catalogue, so a new migration needs nothing here. */
#include "records/transfer.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

enum { MAX_COLUMNS = 48 };

struct table_copy {
    struct db *to;
    struct buf columns, placeholders, insert;
    size_t column_count;
    bool is_number[MAX_COLUMNS];
};

static void table_copy_free(struct table_copy *copy)
{
    buf_free(&copy->columns);
    buf_free(&copy->placeholders);
    buf_free(&copy->insert);
}

static int note_column(void *context, const char *const *values, size_t count, struct err *e)
{
    struct table_copy *copy = context;
    if (copy->column_count == MAX_COLUMNS)
        return err_set(e, -E2BIG, "it has more than %d columns", MAX_COLUMNS);
    const char *comma = copy->column_count ? ", " : "";
    copy->is_number[copy->column_count++] = text_equal(values[1], "BIGINT");
    buf_format(&copy->columns, "%s%s", comma, values[0]);
    buf_format(&copy->placeholders, "%s$%zu", comma, copy->column_count);
    return buf_check(&copy->columns, e) < 0 ? err_code(e) : buf_check(&copy->placeholders, e);
}

static int insert_row(void *context, const char *const *values, size_t count, struct err *e)
{
    const struct table_copy *copy = context;
    struct db_value args[MAX_COLUMNS + 1] = {{0}};
    for (size_t i = 0; i < count; i++)
        args[i] = copy->is_number[i] ? DB_INT(strtoll(values[i], NULL, 10)) : DB_STR(values[i]);
    return db_exec(copy->to, copy->insert.bytes, args, e);
}

static int copy_table(struct db *from, struct db *to, const char *table, struct err *e)
{
    AUTO(table_copy_free) struct table_copy copy = {.to = to};
    AUTO_BUF struct buf select = {0};
    if (db_run(from, "SELECT name, type FROM pragma_table_info($1)", DB_ARGS(DB_STR(table)),
               note_column, &copy, e) < 0)
        return err_code(e);
    buf_format(&select, "SELECT %s FROM %s", buf_text(&copy.columns), table);
    buf_format(&copy.insert, "INSERT INTO %s (%s) VALUES (%s)", table, buf_text(&copy.columns),
               buf_text(&copy.placeholders));
    if (buf_check(&select, e) < 0 || buf_check(&copy.insert, e) < 0)
        return err_code(e);
    return db_run(from, select.bytes, NULL, insert_row, &copy, e);
}

static int note_table(void *names, const char *const *values, size_t count, struct err *e)
{
    return json_array_append_new(names, json_string(values[0])) < 0 ? err_no_memory(e) : 0;
}

int db_transfer(struct db *from, struct transaction *to, struct err *e)
{
    AUTO_JSON json_t *tables = json_array();
    if (db_run(from,
               "SELECT name FROM sqlite_master"
               " WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%'",
               NULL, note_table, tables, e) < 0)
        return err_code(e);
    int total = 0;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *table = json_string_value(json_array_get(tables, i));
        int rows = copy_table(from, to->db, table, e);
        if (rows < 0)
            return err_wrap(e, "copying the table %s", table);
        total += rows;
    }
    return total;
}
