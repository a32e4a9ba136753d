/* Reads every table of a PostgreSQL database, a row at a time, in one read-only transaction. */
#include <libpq-fe.h>
#include <string.h>

#include "audit/state/readers.h"

enum { BYTEA_TYPE = 17 };

DEFINE_DROP(PGconn *, PQfinish)
DEFINE_DROP(PGresult *, PQclear)

/* With row_security off, a policy that would hide rows is an error instead. */
static const char begin[] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                            "SET LOCAL row_security = off; SET LOCAL lock_timeout = '30s';"
                            "SET LOCAL bytea_output = hex; SET LOCAL DateStyle = ISO;"
                            "SAVEPOINT clean";

/* Lists each table's name and the query that reads it. A partition goes by its root's name. */
static const char list_tables[] =
    "SELECT coalesce(pg_partition_root(c.oid), c.oid)::regclass::text,"
    "       format('SELECT * FROM ONLY %I.%I', n.nspname, c.relname) "
    "FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace "
    "WHERE c.relkind IN ('r', 'm') AND c.relispopulated AND c.relpersistence <> 't' "
    "  AND n.nspname NOT IN ('pg_catalog', 'information_schema') "
    "UNION ALL SELECT 'pg_largeobject', "
    "  'SELECT lo_get(oid) AS data FROM pg_catalog.pg_largeobject_metadata' "
    "ORDER BY 1";

static int failure(PGconn *db, struct err *e)
{
    const char *text = PQerrorMessage(db);
    return err_set(e, -EIO, "PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
}

static bool run(PGconn *db, const char *statements)
{
    AUTO(PQclear_drop) PGresult *result = PQexec(db, statements);
    return PQresultStatus(result) == PGRES_COMMAND_OK;
}

static void read_column(struct state_reader *reader, const struct state_place *place, PGresult *row,
                        int column)
{
    const unsigned char *text = (const unsigned char *)PQgetvalue(row, 0, column);
    size_t length = (size_t)PQgetlength(row, 0, column);
    if (PQftype(row, column) != BYTEA_TYPE || length == 0) {
        state_read_value(reader, place, text, length);
        return;
    }
    unsigned char *bytes = PQunescapeBytea(text, &length);
    reader->failed |= !bytes;
    state_read_value(reader, place, bytes, bytes ? length : 0);
    PQfreemem(bytes);
}

static void read_row(struct state_reader *reader, const char *source, const char *table,
                     PGresult *row, struct buf *name)
{
    for (int column = 0; column < PQnfields(row); column++) {
        buf_truncate(name, 0);
        buf_add_text(name, table);
        buf_add_text(name, ".");
        buf_add_text(name, PQfname(row, column));
        read_column(reader,
                    &(struct state_place){
                        .name = buf_text(name), .source = source, .continues_row = column > 0},
                    row, column);
    }
}

static int read_table(struct state_reader *reader, PGconn *db, const char *table, const char *query,
                      struct err *e)
{
    AUTO_BUF struct buf source = {0}, name = {0};
    buf_format(&source, "database %s", PQdb(db));
    if (!PQsendQuery(db, query) || !PQsetSingleRowMode(db))
        return failure(db, e);
    bool refused = false;
    for (PGresult *row; (row = PQgetResult(db)); PQclear(row)) {
        if (PQresultStatus(row) == PGRES_SINGLE_TUPLE) {
            read_row(reader, buf_text(&source), table, row, &name);
        } else if (PQresultStatus(row) != PGRES_TUPLES_OK) {
            AUTO_BUF struct buf place = {0};
            buf_format(&place, "table %s of %s", table, buf_text(&source));
            state_note_unopened(reader, buf_text(&place), PQresultErrorMessage(row));
            refused = true;
        }
    }
    return refused && !run(db, "ROLLBACK TO clean") ? failure(db, e) : 0;
}

int state_read_postgres(struct state_reader *reader, const char *url, struct err *e)
{
    const char *const keys[] = {"connect_timeout", "application_name", "dbname", NULL};
    const char *const values[] = {"30", "firsthand audit scan", url, NULL};
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    PQconninfoFree(parsed);
    if (!parsed) /* libpq's own message would repeat the password */
        return err_set(e, -EINVAL, "that is not a valid PostgreSQL URL");
    AUTO(PQfinish_drop) PGconn *db = PQconnectdbParams(keys, values, 1);
    if (PQstatus(db) != CONNECTION_OK || !run(db, begin))
        return failure(db, e);
    AUTO(PQclear_drop) PGresult *tables = PQexec(db, list_tables);
    if (PQresultStatus(tables) != PGRES_TUPLES_OK)
        return failure(db, e);
    for (int i = 0; i < PQntuples(tables); i++) {
        if (read_table(reader, db, PQgetvalue(tables, i, 0), PQgetvalue(tables, i, 1), e) < 0)
            return err_code(e);
    }
    return 0;
}
