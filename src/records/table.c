#include "records/table.h"

#include <string.h>

#include "base/text.h"

void row_clear(const struct table *table, void *row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        void *member = (char *)row + table->columns[i].offset;
        if (table->columns[i].type == COLUMN_LONG_TEXT)
            free(*(char **)member);
        else if (table->columns[i].type == COLUMN_JSON)
            json_decref(*(json_t **)member);
        else if (table->columns[i].type == COLUMN_STRUCT)
            table->columns[i].codec->clear(member);
    }
    memset(row, 0, table->row_size);
}

static int load_word(const struct table_column *column, const char *text, int *member,
                     struct err *e)
{
    for (*member = 0; column->words[*member]; ++*member) {
        if (text_equal(column->words[*member], text))
            return 0;
    }
    return err_set(e, -EBADMSG, "unknown value \"%s\"", text);
}

static int load_struct(const struct table_column *column, const char *text, void *member,
                       struct err *e)
{
    AUTO_JSON json_t *stored = NULL;
    if (json_parse(text, strlen(text), &stored, e) < 0)
        return err_code(e);
    return column->codec->decode(stored, member, e);
}

static int load_value(const struct table_column *column, const char *text, void *member,
                      struct err *e)
{
    switch (column->type) {
    case COLUMN_NUMBER:
        *(int64_t *)member = strtoll(text, NULL, 10);
        return 0;
    case COLUMN_FLAG:
        *(bool *)member = !text_equal(text, "0");
        return 0;
    case COLUMN_TEXT:
        return text_copy(member, column->size, text) ? 0 : err_set(e, -EBADMSG, "too long");
    case COLUMN_LONG_TEXT:
        *(char **)member = strdup(text);
        return *(char **)member ? 0 : err_no_memory(e);
    case COLUMN_JSON:
        return *text ? json_parse(text, strlen(text), member, e) : 0;
    case COLUMN_WORD:
        return load_word(column, text, member, e);
    case COLUMN_STRUCT:
        return load_struct(column, text, member, e);
    }
    return 0;
}

static int load_row(void *context, const char *const *values, size_t count, struct err *e)
{
    struct rows *rows = context;
    const struct table *table = rows->table;
    char *row = buf_extend(&rows->storage, table->row_size);
    if (!row)
        return err_no_memory(e);
    memset(row, 0, table->row_size);
    rows->count++;
    for (size_t i = 0; i < count; i++) {
        const struct table_column *column = &table->columns[i];
        if (column_holds_json(column))
            rows->json_bytes += strlen(values[i]);
        if (load_value(column, values[i], row + column->offset, e) < 0)
            return err_wrap(e, "%s.%s of %s", table->name, column->name, values[0]);
    }
    return 0;
}

static void list_columns(struct buf *sql, const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        buf_add_text(sql, i ? ", " : "");
        buf_add_text(sql, table->columns[i].name);
    }
}

int rows_select(struct db *db, const struct table *table, const char *tail,
                const struct db_value *args, struct rows *out, struct err *e)
{
    AUTO_BUF struct buf sql = {0};
    buf_add_text(&sql, "SELECT ");
    list_columns(&sql, table);
    buf_format(&sql, " FROM %s %s", table->name, tail);
    rows_free(out);
    out->table = table;
    return buf_check(&sql, e) < 0 ? err_code(e) : db_run(db, sql.bytes, args, load_row, out, e);
}

void *rows_at(const struct rows *rows, size_t index)
{
    return rows->storage.bytes + index * rows->table->row_size;
}

void rows_free(struct rows *rows)
{
    while (rows->count > 0)
        row_clear(rows->table, rows_at(rows, --rows->count));
    buf_free(&rows->storage);
    rows->json_bytes = 0;
}

int row_find(struct db *db, const struct table *table, const char *tail,
             const struct db_value *args, void *row, struct err *e)
{
    AUTO_ROWS struct rows found = {0};
    int result = rows_select(db, table, tail, args, &found, e);
    if (result < 0 || found.count == 0)
        return result < 0 ? result : 0;
    row_clear(table, row);
    memcpy(row, rows_at(&found, 0), table->row_size);
    memset(rows_at(&found, 0), 0, table->row_size);
    return 1;
}

int row_get(struct db *db, const struct table *table, const char *key, void *row, struct err *e)
{
    char tail[64];
    TEXT_FORMAT(tail, "WHERE %s = $1", table->columns[0].name);
    return row_find(db, table, tail, DB_ARGS(DB_STR(key)), row, e);
}

struct row_values {
    struct db_value value[TABLE_MAX_COLUMNS + 1];
    struct buf json[TABLE_MAX_COLUMNS];
};

static void row_values_free(struct row_values *values)
{
    for (size_t i = 0; i < TABLE_MAX_COLUMNS; i++)
        buf_free(&values->json[i]);
}

static struct db_value value_of(const struct table_column *column, const void *member,
                                struct buf *json)
{
    switch (column->type) {
    case COLUMN_NUMBER:
        return DB_INT(*(const int64_t *)member);
    case COLUMN_FLAG:
        return DB_INT(*(const bool *)member);
    case COLUMN_LONG_TEXT:
        return DB_STR(*(char *const *)member ? *(char *const *)member : "");
    case COLUMN_JSON:
        if (*(json_t *const *)member)
            json_append(json, *(json_t *const *)member);
        return DB_STR(buf_text(json));
    case COLUMN_STRUCT: {
        AUTO_JSON json_t *stored = column->codec->encode(member);
        json_append(json, stored);
        return DB_STR(buf_text(json));
    }
    case COLUMN_WORD:
        return DB_STR(column->words[*(const int *)member]);
    case COLUMN_TEXT:
        break;
    }
    return DB_STR(member);
}

/* Runs a statement whose $n is the row's nth column. */
static int run_with_row(struct db *db, const struct buf *sql, const struct table *table,
                        const void *row, struct err *e)
{
    AUTO(row_values_free) struct row_values values = {0};
    bool failed = sql->failed;
    for (size_t i = 0; i < table->column_count && i < TABLE_MAX_COLUMNS; i++) {
        const struct table_column *column = &table->columns[i];
        values.value[i] = value_of(column, (const char *)row + column->offset, &values.json[i]);
        failed |= values.json[i].failed;
    }
    return failed ? err_no_memory(e) : db_exec(db, sql->bytes, values.value, e);
}

int row_insert(struct db *db, const struct table *table, const void *row, struct err *e)
{
    AUTO_BUF struct buf sql = {0};
    buf_format(&sql, "INSERT INTO %s (", table->name);
    list_columns(&sql, table);
    for (size_t i = 0; i < table->column_count; i++)
        buf_format(&sql, "%s$%zu", i ? ", " : ") VALUES (", i + 1);
    buf_add_text(&sql, ")");
    return run_with_row(db, &sql, table, row, e);
}

int row_update(struct db *db, const struct table *table, const void *row, struct err *e)
{
    AUTO_BUF struct buf sql = {0};
    buf_format(&sql, "UPDATE %s SET ", table->name);
    for (size_t i = 1; i < table->column_count; i++)
        buf_format(&sql, "%s%s = $%zu", i > 1 ? ", " : "", table->columns[i].name, i + 1);
    buf_format(&sql, " WHERE %s = $1", table->columns[0].name);
    return run_with_row(db, &sql, table, row, e);
}
