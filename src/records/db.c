/* A pool of connections, and the transaction that each thread has open. */
#include "records/db.h"

#include <stdatomic.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "records/driver.h"
#include "records/schema.h"

struct db {
    const struct db_driver *driver;
    char *url;
    int dir_fd;
    _Atomic uint64_t statements;

    /* This process's writers queue here, not on a connection or in the database's busy loop. */
    pthread_mutex_t writer;

    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct db_connection *idle[DB_POOL_LIMIT];
    size_t idle_count, open_count;
};

static _Thread_local struct {
    struct db *db;
    struct db_connection *connection;
    bool broken;
} current;

/* An idle connection, or NULL and the right to open one. */
static struct db_connection *claim(struct db *db)
{
    LOCKED(&db->lock);
    while (db->idle_count == 0 && db->open_count >= db->driver->max_connections)
        pthread_cond_wait(&db->returned, &db->lock);
    if (db->idle_count > 0)
        return db->idle[--db->idle_count];
    db->open_count++;
    return NULL;
}

static void give_back(struct db *db, struct db_connection *connection, bool broken)
{
    if (connection && broken)
        db->driver->disconnect(connection);
    LOCKED(&db->lock);
    if (broken)
        db->open_count--;
    else
        db->idle[db->idle_count++] = connection;
    pthread_cond_signal(&db->returned);
}

static int borrow(struct db *db, struct db_connection **out, struct err *e)
{
    *out = claim(db);
    if (*out && db->driver->is_usable(*out))
        return 0;
    if (*out)
        db->driver->disconnect(*out);
    int result = db->driver->connect(db->url, db->dir_fd, out, e);
    if (result < 0)
        give_back(db, NULL, true);
    return result;
}

static int run_alone(struct db *db, const char *sql, const struct db_value *args, db_visitor *visit,
                     void *context, struct err *e)
{
    struct db_connection *connection;
    if (borrow(db, &connection, e) < 0)
        return err_code(e);
    int result = db->driver->run(connection, sql, args, visit, context, e);
    give_back(db, connection, result == -EAGAIN);
    return result;
}

int db_run(struct db *db, const char *sql, const struct db_value *args, db_visitor *visit,
           void *context, struct err *e)
{
    db->statements++;
    if (current.db == db) {
        int result = db->driver->run(current.connection, sql, args, visit, context, e);
        current.broken |= result == -EAGAIN;
        return result;
    }
    if (db->driver->shared || text_after(sql, "SELECT"))
        return run_alone(db, sql, args, visit, context, e);
    LOCKED(&db->writer);
    return run_alone(db, sql, args, visit, context, e);
}

static int keep_number(void *out, const char *const *columns, size_t count, struct err *e)
{
    for (size_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = strtoll(columns[i], NULL, 10);
    return 0;
}

int db_numbers(struct db *db, const char *sql, const struct db_value *args, int64_t *out,
               struct err *e)
{
    return db_run(db, sql, args, keep_number, out, e);
}

int db_collect_keys(void *keys, const char *const *columns, size_t count, struct err *e)
{
    return json_object_set_new(keys, columns[0], json_true()) < 0 ? err_no_memory(e) : 0;
}

int transaction_script(struct transaction *transaction, const char *script, struct err *e)
{
    transaction->db->statements++;
    int result = transaction->db->driver->run_script(current.connection, script, e);
    current.broken |= result == -EAGAIN;
    return result;
}

static void transaction_end(struct transaction *transaction)
{
    struct db *db = TAKE(transaction->db);
    give_back(db, current.connection, current.broken);
    memset(&current, 0, sizeof current);
    pthread_mutex_unlock(&db->writer);
}

static int begin_with(const char *script, struct transaction *transaction, struct db *db,
                      struct err *e)
{
    if (current.db)
        return err_set(e, -EDEADLK, "a transaction is already open");
    pthread_mutex_lock(&db->writer);
    if (borrow(db, &current.connection, e) < 0) {
        pthread_mutex_unlock(&db->writer);
        return err_code(e);
    }
    transaction->db = current.db = db;
    int result = transaction_script(transaction, script, e);
    if (result < 0)
        transaction_rollback(transaction);
    return result;
}

int transaction_begin(struct transaction *transaction, struct db *db, struct err *e)
{
    return begin_with(db->driver->begin, transaction, db, e);
}

int transaction_begin_unchecked(struct transaction *transaction, struct db *db, struct err *e)
{
    return begin_with(db->driver->shared ? "BEGIN" : db->driver->begin, transaction, db, e);
}

int transaction_commit(struct transaction *transaction, struct err *e)
{
    if (transaction_script(transaction, "COMMIT", e) < 0) {
        transaction_rollback(transaction);
        return err_wrap(e, "committing to the database");
    }
    transaction_end(transaction);
    return 0;
}

void transaction_rollback(struct transaction *transaction)
{
    struct err ignored;
    if (!transaction->db)
        return;
    /* Closing the connection rolls back just as well. */
    if (!current.broken && transaction_script(transaction, "ROLLBACK", &ignored) < 0)
        current.broken = true;
    transaction_end(transaction);
}

int db_forget_deleted(struct db *db, struct err *e)
{
    struct db_connection *connection;
    if (db->driver->shared)
        return 0;
    LOCKED(&db->writer);
    if (borrow(db, &connection, e) < 0)
        return err_code(e);
    int result = db->driver->run_script(connection, "PRAGMA wal_checkpoint(TRUNCATE)", e);
    give_back(db, connection, false);
    return result;
}

int db_open(const char *url, int dir_fd, struct db **out, struct err *e)
{
    AUTO(db_close_drop) struct db *db = calloc(1, sizeof *db);
    if (!db)
        return err_no_memory(e);
    bool postgres = text_after(url, "postgres://") || text_after(url, "postgresql://");
    *db = (struct db){.driver = postgres ? &postgres_driver : &sqlite_driver,
                      .url = strdup(url),
                      .dir_fd = dir_fd,
                      .writer = PTHREAD_MUTEX_INITIALIZER,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .returned = PTHREAD_COND_INITIALIZER};
    if (!db->url)
        return err_no_memory(e);
    if (!postgres && strstr(url, "://"))
        return err_set(e, -EINVAL, "the database must be postgres://... or a SQLite file's path");
    if (schema_migrate(db, e) < 0)
        return err_wrap(e, "opening the database");
    *out = TAKE(db);
    return 0;
}

void db_close(struct db *db)
{
    while (db->idle_count > 0)
        db->driver->disconnect(db->idle[--db->idle_count]);
    free(db->url);
    free(db);
}

bool db_is_shared(const struct db *db)
{
    return db->driver->shared;
}

uint64_t db_statement_count(const struct db *db)
{
    return db->statements;
}
