/* Reads an SQLite database through SQLite, since a value may span pages or be a number. */
#include <sqlite3.h>
#include <string.h>

#include "audit/state/readers.h"

enum { BUSY_MS = 10000, LOG_MODE_AT = 18 };

DEFINE_DROP(sqlite3 *, sqlite3_close)
DEFINE_DROP(sqlite3_stmt *, sqlite3_finalize)
DEFINE_DROP(char *, sqlite3_free)

static int open_untouched(const char *path, const uint8_t *header, sqlite3 **out)
{
    AUTO_BUF struct buf uri = {0}, log_path = {0};
    buf_add_text(&uri, "file:");
    for (const char *at = path; *at; at++)
        buf_format(&uri, "%%%02x", (unsigned char)*at);
    /* A missing log means that nobody writes. Without `immutable`, a reader would create it. */
    AUTO_FREE char *real = realpath(path, NULL);
    buf_format(&log_path, "%s-wal", real ? real : path);
    bool uses_log = header[LOG_MODE_AT] == 2;
    if (uses_log && access(buf_text(&log_path), F_OK) < 0)
        buf_add_text(&uri, "?immutable=1");
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int result = uri.failed ? SQLITE_NOMEM : sqlite3_open_v2(buf_text(&uri), out, flags, NULL);
    return result == SQLITE_OK ? sqlite3_busy_timeout(*out, BUSY_MS) : result;
}

struct database_walk {
    struct state_reader *reader;
    value_reader *read_value;
    const char *path;
    sqlite3 *db;
};

static void read_column(const struct database_walk *w, const char *name, sqlite3_stmt *rows,
                        int column)
{
    int type = sqlite3_column_type(rows, column);
    const void *bytes = type == SQLITE_BLOB ? sqlite3_column_blob(rows, column)
                                            : (const void *)sqlite3_column_text(rows, column);
    const struct state_place place = {name, w->path, STATE_CONTENTS, column > 0};
    if (bytes)
        w->read_value(w->reader, &place, bytes, (size_t)sqlite3_column_bytes(rows, column));
    else /* A row counts even where it holds nothing. */
        state_give(w->reader, &place, "", 0);
}

static int read_rows(const struct database_walk *w, const char *table, sqlite3_stmt *rows)
{
    int columns = sqlite3_column_count(rows), result;
    AUTO_BUF struct buf names = {0};
    AUTO_FREE size_t *starts = calloc((size_t)columns, sizeof *starts);
    for (int i = 0; starts && i < columns; i++) {
        starts[i] = names.length;
        buf_format(&names, "%s.%s%c", table, sqlite3_column_name(rows, i), '\0');
    }
    if (!starts || names.failed)
        return SQLITE_NOMEM;
    while ((result = sqlite3_step(rows)) == SQLITE_ROW) {
        for (int i = 0; i < columns; i++)
            read_column(w, names.bytes + starts[i], rows, i);
    }
    return result;
}

static void read_table(const struct database_walk *w, const char *table)
{
    AUTO(sqlite3_free_drop) char *query = sqlite3_mprintf("SELECT * FROM \"%w\"", table);
    AUTO(sqlite3_finalize_drop) sqlite3_stmt *rows = NULL;
    if (sqlite3_prepare_v2(w->db, query, -1, &rows, NULL) == SQLITE_OK &&
        read_rows(w, table, rows) == SQLITE_DONE)
        return;
    AUTO_BUF struct buf place = {0};
    buf_format(&place, "table %s of %s", table, w->path);
    (w->reader->layers ? state_note_unread : state_note_unopened)(w->reader, buf_text(&place),
                                                                  sqlite3_errmsg(w->db));
}

/* `opened` is SQLite's result from opening the database. */
static int read_tables(const struct database_walk *w, int opened, struct err *e)
{
    /* A virtual table has no root page: its data is in ordinary tables beside it. */
    static const char list[] =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
        "UNION ALL SELECT 'sqlite_master'";
    AUTO(sqlite3_finalize_drop) sqlite3_stmt *tables = NULL;
    int result = opened;
    if (result == SQLITE_OK)
        result = sqlite3_exec(w->db, "PRAGMA trusted_schema = OFF; BEGIN", NULL, NULL, NULL);
    if (result == SQLITE_OK &&
        (result = sqlite3_prepare_v2(w->db, list, -1, &tables, NULL)) == SQLITE_OK) {
        while ((result = sqlite3_step(tables)) == SQLITE_ROW)
            read_table(w, (const char *)sqlite3_column_text(tables, 0));
    }
    return result == SQLITE_DONE ? 0 : err_set(e, -EIO, "%s", sqlite3_errmsg(w->db));
}

int state_read_sqlite(struct state_reader *reader, const char *path, const uint8_t *header,
                      value_reader *read_value, struct err *e)
{
    AUTO(sqlite3_close_drop) sqlite3 *db = NULL;
    int opened = open_untouched(path, header, &db);
    return read_tables(&(struct database_walk){reader, read_value, path, db}, opened, e);
}

int state_read_sqlite_image(struct state_reader *reader, const char *name, struct buf *image,
                            value_reader *read_value, struct err *e)
{
    /* In memory there is no log. If the archive has one, it is searched as any other member. */
    if (image->length > LOG_MODE_AT + 1)
        image->bytes[LOG_MODE_AT] = image->bytes[LOG_MODE_AT + 1] = 1;
    AUTO(sqlite3_close_drop) sqlite3 *db = NULL;
    sqlite3_int64 size = (sqlite3_int64)image->length;
    int opened = sqlite3_open(":memory:", &db);
    if (opened == SQLITE_OK)
        opened = sqlite3_deserialize(db, "main", (unsigned char *)image->bytes, size, size,
                                     SQLITE_DESERIALIZE_READONLY);
    return read_tables(&(struct database_walk){reader, read_value, name, db}, opened, e);
}
