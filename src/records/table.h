/*
 * table.h: rows as C structs.
 *
 * A row starts zeroed and owns its long texts and JSON values; row_clear releases them. To change
 * one, read it, alter it and write it back inside one transaction.
 */
#pragma once

#include "base/json.h"
#include "records/db.h"

#define TABLE_MAX_COLUMNS 40

enum column_type {
    COLUMN_NUMBER,    /* int64_t */
    COLUMN_FLAG,      /* bool */
    COLUMN_TEXT,      /* char[size] */
    COLUMN_LONG_TEXT, /* char * */
    COLUMN_JSON,      /* json_t * */
    COLUMN_WORD,      /* an enum, stored as words[value] */
    COLUMN_STRUCT,    /* a struct, stored as the JSON that its codec makes */
};

struct column_codec {
    json_t *(*encode)(const void *member);                      /* NULL for want of memory */
    int (*decode)(json_t *stored, void *member, struct err *e); /* clear it after a failure too */
    void (*clear)(void *member);
};

struct table_column {
    const char *name;
    enum column_type type;
    size_t offset, size;
    const char *const *words; /* ended by NULL */
    const struct column_codec *codec;
};

static inline bool column_holds_json(const struct table_column *column)
{
    return column->type == COLUMN_JSON || column->type == COLUMN_STRUCT;
}

struct table {
    const char *name;
    size_t row_size;
    const struct table_column *columns; /* the first is the primary key */
    size_t column_count;
};

struct rows {
    const struct table *table;
    struct buf storage;
    size_t count;
    size_t json_bytes; /* the stored length of their JSON and struct columns */
};

/* `tail` is the SQL after "SELECT ... FROM table". */
int rows_select(struct db *db, const struct table *table, const char *tail,
                const struct db_value *args, struct rows *out, struct err *e);
void *rows_at(const struct rows *rows, size_t index);
void rows_free(struct rows *rows);
#define AUTO_ROWS AUTO(rows_free)

/* Replaces `row` with the first match. Returns 1, or 0 and leaves it alone if there is none. */
int row_find(struct db *db, const struct table *table, const char *tail,
             const struct db_value *args, void *row, struct err *e);
/* The same by primary key, which may lie inside `row`. */
int row_get(struct db *db, const struct table *table, const char *key, void *row, struct err *e);
int row_insert(struct db *db, const struct table *table, const void *row, struct err *e);
int row_update(struct db *db, const struct table *table, const void *row, struct err *e);
void row_clear(const struct table *table, void *row);
