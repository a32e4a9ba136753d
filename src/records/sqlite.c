/* The records database in one SQLite file. */
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <string.h>

#include "base/text.h"
#include "records/driver.h"

enum {
    CACHED_STATEMENTS = 192,
    MAX_COLUMNS = 48,
    BUSY_TIMEOUT_MS = 30000,
    LOG_RESERVE_BYTES = 16 << 20
};

struct db_connection {
    sqlite3 *handle;
    sqlite3_stmt *cached[CACHED_STATEMENTS];
    size_t next_slot;
};

/*
 * SQLite would turn /proc/self/fd/N/records.db back into an absolute path, which the daemon may
 * not be allowed to walk once it has dropped root. This is its own VFS, less that step.
 */
static sqlite3_vfs literal_paths;

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    return text_copy(out, (size_t)size, path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void)
{
    literal_paths = *sqlite3_vfs_find(NULL);
    literal_paths.zName = "literal-paths";
    literal_paths.xFullPathname = keep_path;
    sqlite3_vfs_register(&literal_paths, 0);
}

static int report(struct db_connection *connection, struct err *e)
{
    int status = sqlite3_extended_errcode(connection->handle), code = -EIO;
    if (status == SQLITE_CONSTRAINT_UNIQUE || status == SQLITE_CONSTRAINT_PRIMARYKEY)
        code = -EEXIST;
    else if (status == SQLITE_FULL || sqlite3_system_errno(connection->handle) == ENOSPC)
        code = -ENOSPC;
    else if ((status & 0xff) == SQLITE_BUSY)
        code = -EAGAIN;
    return err_set(e, code, "SQLite: %s", sqlite3_errmsg(connection->handle));
}

/*
 * Deleting is how a full disk is freed, and a delete is a write to the log. So the log has room
 * set aside. It is the one file of SQLite's that holds no lock, which opening it here would drop.
 */
static void reserve_log_space(sqlite3 *handle)
{
    const char *log = sqlite3_filename_wal(sqlite3_db_filename(handle, "main"));
    AUTO_FD int fd = open(log, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_RESERVE_BYTES);
}

static int run_script(struct db_connection *connection, const char *script, struct err *e)
{
    if (sqlite3_exec(connection->handle, script, NULL, NULL, NULL) != SQLITE_OK)
        return report(connection, e);
    /* These are the scripts that may have made the log, or cut it. */
    if (text_after(script, "PRAGMA"))
        reserve_log_space(connection->handle);
    return 0;
}

static void disconnect(struct db_connection *connection)
{
    for (size_t i = 0; i < CACHED_STATEMENTS; i++)
        sqlite3_finalize(connection->cached[i]);
    sqlite3_close(connection->handle);
    free(connection);
}
DEFINE_DROP(struct db_connection *, disconnect)

static int open_file(const struct db_target *target, struct db_connection **out, struct err *e)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    AUTO(disconnect_drop) struct db_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return err_no_memory(e);
    char path[PATH_MAX];
    if (target->url[0] == '/')
        TEXT_COPY(path, target->url);
    else
        TEXT_FORMAT(path, "/proc/self/fd/%d/%s", target->dir_fd, target->url);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &connection->handle, flags, literal_paths.zName) != SQLITE_OK)
        return report(connection, e);
    sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS);
    /* secure_delete: a deleted project's wrapped key must not linger in a free page. */
    if (run_script(connection,
                   "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                   "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                   "PRAGMA cache_size = -1024; PRAGMA schema_version",
                   e) < 0)
        return err_code(e);
    *out = TAKE(connection);
    return 0;
}

static sqlite3_stmt *prepare(struct db_connection *connection, const char *sql)
{
    for (size_t i = 0; i < CACHED_STATEMENTS && connection->cached[i]; i++) {
        if (text_equal(sqlite3_sql(connection->cached[i]), sql))
            return connection->cached[i];
    }
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           NULL) != SQLITE_OK)
        return NULL;
    sqlite3_stmt **slot = &connection->cached[connection->next_slot++ % CACHED_STATEMENTS];
    sqlite3_finalize(*slot);
    return *slot = statement;
}

/* To SQLite "$2" is a name, numbered in order of appearance, so the number is read from it. */
static int bind_values(sqlite3_stmt *statement, const struct db_value *args)
{
    int status = SQLITE_OK;
    for (int i = 1; status == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i);
        const struct db_value *value = &args[strtoul(name + 1, NULL, 10) - 1];
        status = value->type == DB_INTEGER
                     ? sqlite3_bind_int64(statement, i, value->integer)
                     : sqlite3_bind_text(statement, i, value->text, -1, SQLITE_STATIC);
    }
    return status;
}

static int visit_row(sqlite3_stmt *statement, db_visitor *visit, void *context, struct err *e)
{
    const char *columns[MAX_COLUMNS];
    int count = sqlite3_column_count(statement);
    if (count > MAX_COLUMNS)
        return err_set(e, -E2BIG, "a query has more than %d columns", MAX_COLUMNS);
    for (int i = 0; i < count; i++) {
        bool is_null = sqlite3_column_type(statement, i) == SQLITE_NULL;
        columns[i] = is_null ? "" : (const char *)sqlite3_column_text(statement, i);
        if (!columns[i])
            return err_no_memory(e);
    }
    return visit(context, columns, (size_t)count, e);
}

static void reset(sqlite3_stmt *statement)
{
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}
DEFINE_DROP(sqlite3_stmt *, reset)

static int run(struct db_connection *connection, const char *sql, const struct db_value *args,
               db_visitor *visit, void *context, struct err *e)
{
    AUTO(reset_drop) sqlite3_stmt *statement = prepare(connection, sql);
    if (!statement || bind_values(statement, args) != SQLITE_OK)
        return report(connection, e);
    int rows = 0, status;
    for (; (status = sqlite3_step(statement)) == SQLITE_ROW; rows++) {
        if (visit && visit_row(statement, visit, context, e) < 0)
            return err_code(e);
    }
    if (status != SQLITE_DONE)
        return report(connection, e);
    return sqlite3_column_count(statement) > 0 ? rows : sqlite3_changes(connection->handle);
}

static bool is_usable(struct db_connection *connection)
{
    return sqlite3_get_autocommit(connection->handle);
}

const struct db_driver sqlite_driver = {
    .connect = open_file,
    .disconnect = disconnect,
    .run = run,
    .run_script = run_script,
    .is_usable = is_usable,
    .begin = "BEGIN IMMEDIATE",
    .max_connections = 6,
    .kept_connections = 6,
};
