/* Reads an SQLite database through SQLite, since a value may span pages or be a number. */
#include <sqlite3.h>
#include <string.h>

#include "audit/state/readers.h"

enum { BUSY_MS = 10000 };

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
    bool uses_log = header[18] == 2;
    if (uses_log && access(buf_text(&log_path), F_OK) < 0)
        buf_add_text(&uri, "?immutable=1");
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int result = uri.failed ? SQLITE_NOMEM : sqlite3_open_v2(buf_text(&uri), out, flags, NULL);
    if (result != SQLITE_OK)
        return result;
    sqlite3_busy_timeout(*out, BUSY_MS);
    return sqlite3_exec(*out, "PRAGMA trusted_schema = OFF; BEGIN", NULL, NULL, NULL);
}

static void read_value(struct state_reader *reader, const struct state_place *place,
                       sqlite3_stmt *rows, int column)
{
    int type = sqlite3_column_type(rows, column);
    const void *bytes = type == SQLITE_BLOB ? sqlite3_column_blob(rows, column)
                                            : (const void *)sqlite3_column_text(rows, column);
    if (bytes)
        state_give(reader, place, bytes, (size_t)sqlite3_column_bytes(rows, column));
}

static int read_rows(struct state_reader *reader, const char *path, const char *table,
                     sqlite3_stmt *rows)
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
            read_value(reader,
                       &(struct state_place){
                           .name = names.bytes + starts[i], .source = path, .continues_row = i > 0},
                       rows, i);
    }
    return result;
}

static void read_table(struct state_reader *reader, sqlite3 *db, const char *path,
                       const char *table)
{
    AUTO(sqlite3_free_drop) char *query = sqlite3_mprintf("SELECT * FROM \"%w\"", table);
    AUTO(sqlite3_finalize_drop) sqlite3_stmt *rows = NULL;
    if (sqlite3_prepare_v2(db, query, -1, &rows, NULL) == SQLITE_OK &&
        read_rows(reader, path, table, rows) == SQLITE_DONE)
        return;
    AUTO_BUF struct buf place = {0};
    buf_format(&place, "table %s of %s", table, path);
    state_note_unopened(reader, buf_text(&place), sqlite3_errmsg(db));
}

int state_read_sqlite(struct state_reader *reader, const char *path, const uint8_t *header,
                      struct err *e)
{
    /* A virtual table has no root page: its data is in ordinary tables beside it. */
    static const char list[] =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
        "UNION ALL SELECT 'sqlite_master'";
    AUTO(sqlite3_close_drop) sqlite3 *db = NULL;
    AUTO(sqlite3_finalize_drop) sqlite3_stmt *tables = NULL;
    int result = open_untouched(path, header, &db);
    if (result == SQLITE_OK &&
        (result = sqlite3_prepare_v2(db, list, -1, &tables, NULL)) == SQLITE_OK) {
        while ((result = sqlite3_step(tables)) == SQLITE_ROW)
            read_table(reader, db, path, (const char *)sqlite3_column_text(tables, 0));
    }
    return result == SQLITE_DONE ? 0 : err_set(e, -EIO, "%s", sqlite3_errmsg(db));
}
