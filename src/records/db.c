/* A pool of connections, and the transaction that each thread has open. */
#include "records/db.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/turns.h"
#include "records/driver.h"
#include "records/signals.h"

enum { CONNECT_TIMEOUT_S = 10, QUEUE_TIMEOUT_S = 30, REPLY_TIMEOUT_S = 60, IDLE_TIMEOUT_S = 30 };

/* These are keys of turns, as a project's id is. */
#define TURN_OF_ALL ""
#define TURN_OF_UNCHECKED "unchecked"

struct idle_connection {
    struct db_connection *connection;
    int64_t since;
};

struct db {
    const struct db_driver *driver;
    char *url;
    struct db_target target;
    _Atomic int64_t primary;
    struct db *reserved;
    _Atomic uint64_t statements;
    struct signal_board signals;
    struct turn_queue writers; /* they queue here, so that one who waits holds no connection */

    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct idle_connection idle[DB_MAX_CONNECTIONS]; /* the longest idle comes first */
    size_t idle_count, open_count, max_connections;
};

static _Thread_local struct {
    struct db *db;
    struct db_connection *connection;
    bool broken;
    struct turn turn;
} current;

/* Gives an idle connection, or NULL and the right to open one. */
static int take_idle_or_slot(struct db *db, struct db_connection **out, struct err *e)
{
    int64_t deadline = clock_steady_ms() + QUEUE_TIMEOUT_S * SECOND_MS;
    LOCKED(&db->lock);
    while (db->idle_count == 0 && db->open_count >= db->max_connections) {
        if (!clock_wait_until(&db->returned, &db->lock, deadline))
            return err_set(e, -EAGAIN, "every connection to the database was busy for %d s",
                           QUEUE_TIMEOUT_S);
    }
    *out = db->idle_count > 0 ? db->idle[--db->idle_count].connection : NULL;
    db->open_count += !*out;
    return 0;
}

/* SQLite has one writer at a time, whatever it writes. */
static int await_turn(struct db *db, struct turn *turn, const char *key, struct err *e)
{
    if (turn_await(&db->writers, turn, db->driver->shared ? key : TURN_OF_ALL,
                   clock_steady_ms() + QUEUE_TIMEOUT_S * SECOND_MS))
        return 0;
    return err_set(e, -EAGAIN, "other writers kept the database busy for %d s", QUEUE_TIMEOUT_S);
}

/* Returns a connection that has been idle for too long and is no longer the pool's, or NULL. */
static struct db_connection *keep_idle(struct db *db, struct db_connection *connection)
{
    int64_t now = clock_steady_ms();
    LOCKED(&db->lock);
    if (connection)
        db->idle[db->idle_count++] = (struct idle_connection){connection, now};
    else
        db->open_count--;
    pthread_cond_signal(&db->returned);
    struct idle_connection oldest = db->idle[0];
    if (db->idle_count <= db->driver->kept_connections ||
        now - oldest.since < IDLE_TIMEOUT_S * SECOND_MS)
        return NULL;
    memmove(db->idle, db->idle + 1, --db->idle_count * sizeof *db->idle);
    db->open_count--;
    return oldest.connection;
}

static void give_back(struct db *db, struct db_connection *connection, bool broken)
{
    if (connection && broken)
        db->driver->disconnect(connection);
    struct db_connection *unneeded = keep_idle(db, broken ? NULL : connection);
    if (unneeded)
        db->driver->disconnect(unneeded);
}

static int borrow(struct db *db, struct db_connection **out, struct err *e)
{
    if (take_idle_or_slot(db, out, e) < 0)
        return err_code(e);
    if (*out && db->driver->is_usable(*out))
        return 0;
    if (*out)
        db->driver->disconnect(*out);
    int result = db->driver->connect(&db->target, out, e);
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
    struct turn turn;
    if (await_turn(db, &turn, TURN_OF_ALL, e) < 0)
        return err_code(e);
    int result = run_alone(db, sql, args, visit, context, e);
    turn_end(&db->writers, &turn);
    return result;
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

static int keep_text(void *out, const char *const *columns, size_t count, struct err *e)
{
    buf_add_text(out, columns[0]);
    return buf_check(out, e);
}

int db_text(struct db *db, const char *sql, const struct db_value *args, struct buf *out,
            struct err *e)
{
    return db_run(db, sql, args, keep_text, out, e);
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
    buf_free(&transaction->topics);
    give_back(db, current.connection, current.broken);
    turn_end(&db->writers, &current.turn);
    memset(&current, 0, sizeof current);
}

static int begin_with(const char *script, const char *key, struct transaction *transaction,
                      struct db *db, struct err *e)
{
    if (current.db)
        return err_set(e, -EDEADLK, "a transaction is already open");
    if (await_turn(db, &current.turn, key, e) < 0)
        return err_code(e);
    if (borrow(db, &current.connection, e) < 0) {
        turn_end(&db->writers, &current.turn);
        return err_code(e);
    }
    transaction->db = current.db = db;
    int result = transaction_script(transaction, script, e);
    if (result < 0)
        transaction_rollback(transaction);
    return result;
}

int transaction_begin(struct transaction *transaction, struct db *db, const char *project,
                      struct err *e)
{
    char script[256];
    /* A project's name would take another lock than its id does. Only an id is safe in a script. */
    if (!id_is_valid(project, ID_PROJECT))
        return err_set(e, -EINVAL, "a transaction was begun without a project's id");
    if (!db->driver->shared)
        return transaction_begin_alone(transaction, db, e);
    TEXT_FORMAT(script, db->driver->begin_for_project, project);
    return begin_with(script, project, transaction, db, e);
}

int transaction_begin_alone(struct transaction *transaction, struct db *db, struct err *e)
{
    return begin_with(db->driver->begin, TURN_OF_ALL, transaction, db, e);
}

int transaction_begin_unchecked(struct transaction *transaction, struct db *db, struct err *e)
{
    return begin_with(db->driver->shared ? "BEGIN" : db->driver->begin, TURN_OF_UNCHECKED,
                      transaction, db, e);
}

struct signal_board *db_signals(struct db *db)
{
    return &db->signals;
}

int transaction_signal(struct transaction *transaction, const char *topic, struct err *e)
{
    buf_add(&transaction->topics, topic, strlen(topic) + 1);
    return buf_check(&transaction->topics, e);
}

int transaction_commit(struct transaction *transaction, struct err *e)
{
    if (transaction_script(transaction, "COMMIT", e) < 0) {
        transaction_rollback(transaction);
        return err_wrap(e, "committing to the database");
    }
    const struct buf *topics = &transaction->topics;
    for (size_t at = 0; at < topics->length; at += strlen(topics->bytes + at) + 1)
        signal_send(&transaction->db->signals, topics->bytes + at);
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
    struct turn turn;
    if (db->driver->shared)
        return 0;
    if (await_turn(db, &turn, TURN_OF_ALL, e) < 0)
        return err_code(e);
    int result = borrow(db, &connection, e);
    if (result == 0) {
        result = db->driver->run_script(connection, "PRAGMA wal_checkpoint(TRUNCATE)", e);
        give_back(db, connection, false);
    }
    turn_end(&db->writers, &turn);
    return result;
}

static struct db *new_pool(const struct db_driver *driver)
{
    struct db *db = malloc(sizeof *db);
    if (db)
        *db = (struct db){.driver = driver,
                          .max_connections = driver->max_connections,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .returned = PTHREAD_COND_INITIALIZER};
    return db;
}

int db_create_pool(const char *url, int dir_fd, struct db **out, struct err *e)
{
    bool postgres = text_after(url, "postgres://") || text_after(url, "postgresql://");
    AUTO(db_close_drop) struct db *db = new_pool(postgres ? &postgres_driver : &sqlite_driver);
    if (!db || !(db->url = strdup(url)))
        return err_no_memory(e);
    db->target = (struct db_target){.url = db->url,
                                    .dir_fd = dir_fd,
                                    .connect_timeout = CONNECT_TIMEOUT_S * SECOND_MS,
                                    .reply_timeout = REPLY_TIMEOUT_S * SECOND_MS,
                                    .primary = &db->primary};
    if (!postgres && strstr(url, "://"))
        return err_set(e, -EINVAL, "the database must be postgres://... or a SQLite file's path");
    *out = TAKE(db);
    return 0;
}

void db_limit_connections(struct db *db, size_t most)
{
    LOCKED(&db->lock);
    if (db->driver->shared)
        db->max_connections = most;
}

int db_reserve(struct db *db, int64_t connect_timeout, int64_t reply_timeout, struct err *e)
{
    if (!(db->reserved = new_pool(db->driver)))
        return err_no_memory(e);
    db->target.connect_timeout = connect_timeout;
    db->reserved->target = db->target;
    db->reserved->target.reply_timeout = reply_timeout;
    db->reserved->target.reserved = true;
    return 0;
}

struct db *db_reserved(const struct db *db)
{
    return db->reserved;
}

static void free_pool(struct db *db)
{
    while (db->idle_count > 0)
        db->driver->disconnect(db->idle[--db->idle_count].connection);
    free(db->url);
    free(db);
}

void db_close(struct db *db)
{
    if (db->reserved)
        free_pool(db->reserved);
    free_pool(db);
}

bool db_is_shared(const struct db *db)
{
    return db->driver->shared;
}

uint64_t db_statement_count(const struct db *db)
{
    return db->statements + (db->reserved ? db->reserved->statements : 0);
}
