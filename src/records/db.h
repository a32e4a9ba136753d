/*
 * db.h: the records database, SQLite or PostgreSQL, behind one small interface.
 *
 * Statements come from a fixed set, in the SQL that both understand, with $1, $2, ... for values.
 * Columns are BIGINT or TEXT.
 *
 * Transactions: a project's writers take turns, across all hosts, so a transaction may check its
 *               project's rows and then act. On PostgreSQL, other projects' run beside it.
 *               A commit is durable. Statements between a thread's begin and commit belong to it.
 * Threads:      safe to share. A row visitor must not use the database.
 * Waits:        for the turn to write, for a connection and for an answer each have a deadline.
 * Errors:       -EEXIST a unique constraint, -ENOSPC full, -EAGAIN unreachable for now.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/scope.h"

struct db;

/*
 * `url` is postgres://..., or a SQLite file's path, taken from `dir_fd`, which stays open and
 * the caller's. Migrates the schema.
 */
int db_open(const char *url, int dir_fd, struct db **out, struct err *e);
void db_close(struct db *db);
DEFINE_DROP(struct db *, db_close)

/* The most connections that a shared database gets, besides the reserved one. */
#define DB_DEFAULT_CONNECTIONS 20
#define DB_MAX_CONNECTIONS 256
void db_limit_connections(struct db *db, size_t most);

/* The version to which db_open migrates. */
int64_t db_schema_version(void);

/*
 * Sets aside one connection, with timeouts of its own, for statements that must not queue behind
 * others. All later connections give up on a host after `connect_timeout` too. Call it once.
 */
int db_reserve(struct db *db, int64_t connect_timeout, int64_t reply_timeout, struct err *e);
/* That connection, as a database that `db` owns. It is not for transactions. */
struct db *db_reserved(const struct db *db);

/* Appends the hosts or socket directories that a postgres:// URL names, with commas between. */
void db_name_servers(const char *url, struct buf *out);
/* Whether other hosts can share it. */
bool db_is_shared(const struct db *db);
/* How many statements have run, for metrics. */
uint64_t db_statement_count(const struct db *db);

struct db_value {
    enum { DB_END, DB_INTEGER, DB_TEXT } type;
    int64_t integer;
    const char *text;
};

#define DB_INT(value) ((struct db_value){.type = DB_INTEGER, .integer = (int64_t)(value)})
#define DB_STR(value) ((struct db_value){.type = DB_TEXT, .text = (value)})
#define DB_ARGS(...) ((const struct db_value[]){__VA_ARGS__, {0}})

/* A row's columns as text, valid during the visit. NULL reads as "". */
typedef int db_visitor(void *context, const char *const *columns, size_t count, struct err *e);

/* `args` and `visit` may be NULL. Returns how many rows it gave or changed. */
int db_run(struct db *db, const char *sql, const struct db_value *args, db_visitor *visit,
           void *context, struct err *e);

/* For a statement whose rows, if it gives any, are only counted. */
#define db_exec(db, sql, args, e) db_run(db, sql, args, NULL, NULL, e)

/* For a query that gives at most one row of numbers; `out` has room for each column. */
int db_numbers(struct db *db, const char *sql, const struct db_value *args, int64_t *out,
               struct err *e);

/* For a query that gives at most one row of one text, which is appended to `out`. */
int db_text(struct db *db, const char *sql, const struct db_value *args, struct buf *out,
            struct err *e);

/* A visitor that makes each row's first column a key of the JSON object `keys`. */
int db_collect_keys(void *keys, const char *const *columns, size_t count, struct err *e);

/* After a key is deleted: clears older copies of rows from SQLite's log. */
int db_forget_deleted(struct db *db, struct err *e);

struct signal_board *db_signals(struct db *db);

struct transaction {
    struct db *db;     /* NULL unless it is open */
    struct buf topics; /* to signal after its commit; each ends with a NUL */
};

/*
 * It may change only the rows of the project with this id. What belongs to no project, such as a
 * base image, stays as it is meanwhile, unless a single statement changes it.
 */
int transaction_begin(struct transaction *transaction, struct db *db, const char *project,
                      struct err *e);
/* For one that needs all the rows to itself. Every project on every host waits for it. */
int transaction_begin_alone(struct transaction *transaction, struct db *db, struct err *e);
/* For one that only adds rows and checks nothing, and so need not take turns with other hosts. */
int transaction_begin_unchecked(struct transaction *transaction, struct db *db, struct err *e);
/* Several statements, with no values and no rows. */
int transaction_script(struct transaction *transaction, const char *script, struct err *e);
/* Has the topic signalled once the transaction has committed; see signals.h. */
int transaction_signal(struct transaction *transaction, const char *topic, struct err *e);
int transaction_commit(struct transaction *transaction, struct err *e);
/* Does nothing after a commit. */
void transaction_rollback(struct transaction *transaction);
#define AUTO_ROLLBACK AUTO(transaction_rollback)
