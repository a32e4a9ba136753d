/*
 * The records database on a PostgreSQL server, which several hosts can share.
 *
 * A server can go silent while its kernel still acknowledges packets, so TCP's timeouts are not
 * enough: every answer is awaited here, with a deadline. Once any connection has reached a new
 * primary, those to the old one are given up, in use or not.
 */
#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "records/driver.h"

enum { MAX_VALUES = 48, MAX_COLUMNS = 48, MAX_PREPARED = 512 };
enum { BIGINT_OID = 20, TEXT_OID = 25 };

/* Long enough to ride out a restart, short enough for a request to wait. */
#define CONNECT_TIMEOUT_MS (3 * SECOND_MS)
#define CONNECT_PAUSE_MS 100
#define FAILOVER_CHECK_MS 250

/*
 * Every writer takes the first advisory lock, "1st-hand" in ASCII. A project's writers share it,
 * and then queue on one of the class "proj". Two projects with the same hash only wait for each
 * other.
 */
#define WRITERS_LOCK "3563319468553760356"
#define PROJECT_LOCKS "1886547818"
#define BEGIN "BEGIN ISOLATION LEVEL READ COMMITTED;"

/*
 * A host that is paused inside a transaction loses its connection, and with it its locks.
 * A commit must be durable, whatever the server's default is. The last result tells this server
 * from any other, and from itself before a restart, by the microsecond at which it started.
 */
static const char session_settings[] =
    "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '30s';"
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off';"
    "SELECT (EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000000)::BIGINT";

struct db_connection {
    const struct db_target *target;
    PGconn *handle;
    int64_t server;   /* 0 until the session is set up */
    json_t *prepared; /* a statement's value types and text -> its number */
};

DEFINE_DROP(PQconninfoOption *, PQconninfoFree)
DEFINE_DROP(PGresult *, PQclear)
#define AUTO_RESULT AUTO(PQclear_drop)

static int code_for_state(const char *state)
{
    static const struct {
        const char *prefix;
        int code;
    } codes[] = {
        {"23505", -EEXIST}, /* unique violation */
        {"53100", -ENOSPC}, /* disk full */
        {"25006", -EAGAIN}, /* read-only: it has become a standby */
        {"25P03", -EAGAIN}, /* idle in a transaction for too long */
        {"55P03", -EAGAIN}, /* waited too long for a lock */
        {"08", -EAGAIN},    /* connection */
        {"40", -EAGAIN},    /* deadlock */
        {"53", -EAGAIN},    /* other resources */
        {"57", -EAGAIN},    /* shutting down */
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (text_after(state, codes[i].prefix))
            return codes[i].code;
    }
    return -EIO;
}

/* Only the first line: the details that follow may quote a row. */
static int fail(int code, const char *message, struct err *e)
{
    return err_set(e, code, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

static int check(struct db_connection *connection, const PGresult *result, struct err *e)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return 0;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (text_equal(state, "22021"))
        return err_bad_request(e, "a name or a value is not valid UTF-8");
    bool lost = !state || PQstatus(connection->handle) != CONNECTION_OK;
    return fail(lost ? -EAGAIN : code_for_state(state), PQerrorMessage(connection->handle), e);
}

static bool is_superseded(const struct db_connection *connection)
{
    return connection->server && connection->server != *connection->target->primary;
}

/* Sends what is queued, and reads until PQgetResult will not block. */
static int await_result(struct db_connection *connection, int64_t deadline, struct err *e)
{
    PGconn *handle = connection->handle;
    for (int unsent; (unsent = PQflush(handle)) != 0 || PQisBusy(handle);) {
        if (unsent < 0)
            return fail(-EAGAIN, PQerrorMessage(handle), e);
        if (is_superseded(connection))
            return fail(-EAGAIN, "another server has become the primary", e);
        int64_t now = clock_steady_ms();
        if (now >= deadline)
            return err_set(e, -EAGAIN, "PostgreSQL: %s gave no answer for %" PRId64 " ms",
                           PQhost(handle), connection->target->reply_timeout);
        io_wait(PQsocket(handle), unsent ? POLLIN | POLLOUT : POLLIN,
                MIN(deadline, now + FAILOVER_CHECK_MS));
        if (!PQconsumeInput(handle))
            return fail(-EAGAIN, PQerrorMessage(handle), e);
    }
    return 0;
}

/* Completes a PQsend call that returned `sent`. `*last` gets the last result, if all went well. */
static int finish(struct db_connection *connection, int sent, PGresult **last, struct err *e)
{
    int64_t deadline = clock_steady_ms() + connection->target->reply_timeout;
    if (!sent)
        return fail(-EAGAIN, PQerrorMessage(connection->handle), e);
    while (await_result(connection, deadline, e) == 0) {
        PGresult *next = PQgetResult(connection->handle);
        if (!next)
            return check(connection, *last, e);
        PQclear(*last);
        *last = next;
    }
    return err_code(e);
}

/* Text sorts by its bytes, as in SQLite, whatever locale the database was made with. */
static void add_collations(struct buf *out, const char *script)
{
    static const char column[] = " TEXT NOT NULL";
    for (const char *at; (at = strstr(script, column)); script = at + strlen(column))
        buf_format(out, "%.*s TEXT COLLATE \"C\" NOT NULL", (int)(at - script), script);
    buf_add_text(out, script);
}

static int run_script(struct db_connection *connection, const char *script, struct err *e)
{
    AUTO_BUF struct buf sql = {0};
    add_collations(&sql, script);
    if (buf_check(&sql, e) < 0)
        return err_code(e);
    AUTO_RESULT PGresult *result = NULL;
    if (finish(connection, PQsendQuery(connection->handle, sql.bytes), &result, e) < 0)
        return err_code(e);
    /* After a failed statement the server answers COMMIT with a successful ROLLBACK. */
    if (text_equal(PQcmdStatus(result), "ROLLBACK") && !text_equal(script, "ROLLBACK"))
        return fail(-EIO, "an earlier failure had ended the transaction", e);
    return 0;
}

static void disconnect(struct db_connection *connection)
{
    PQfinish(connection->handle);
    json_decref(connection->prepared);
    free(connection);
}
DEFINE_DROP(struct db_connection *, disconnect)

static void ignore_notice(void *context, const char *message)
{
}

static int dial(struct db_connection *connection, struct err *e)
{
    const struct db_target *target = connection->target;
    char seconds[sizeof "-9223372036854775808"];
    TEXT_FORMAT(seconds, "%" PRId64, target->connect_timeout / SECOND_MS);
    /* The URL overrides what stands before it. A NULL value sets nothing. */
    const char *const names[] = {"connect_timeout",
                                 "keepalives_idle",
                                 "keepalives_interval",
                                 "tcp_user_timeout",
                                 "target_session_attrs",
                                 "application_name",
                                 "dbname",
                                 "client_encoding",
                                 "connect_timeout",
                                 NULL};
    const char *const values[] = {seconds,     "5",          "2",
                                  "15000",     "read-write", "firsthand",
                                  target->url, "UTF8",       target->reserved ? seconds : NULL,
                                  NULL};
    int64_t deadline = clock_steady_ms() + CONNECT_TIMEOUT_MS;
    for (bool was_up = false;; clock_sleep_ms(CONNECT_PAUSE_MS)) {
        PQfinish(connection->handle);
        connection->handle = PQconnectdbParams(names, values, true);
        if (PQstatus(connection->handle) == CONNECTION_OK)
            return 0;
        /* If the server was up before this try, waiting will not help. */
        if (was_up || target->reserved || clock_steady_ms() > deadline)
            return fail(-EAGAIN, PQerrorMessage(connection->handle), e);
        was_up = PQpingParams(names, values, true) == PQPING_OK;
    }
}

static const char *option_of(const PQconninfoOption *options, const char *keyword)
{
    while (options->keyword && !text_equal(options->keyword, keyword))
        options++;
    return options->val ? options->val : "";
}

/*
 * libpq's own error messages would quote the password. It ends one at the first '@' or '/', and
 * takes the rest for a host, a port or a database, which it would name in a failure to connect.
 */
static int check_url(const char *url, struct err *e)
{
    AUTO(PQconninfoFree_drop) PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        return fail(-EINVAL, "expected a URL such as postgres://user@host:5432/database", e);
    if (strchr(option_of(options, "host"), '@') || strchr(option_of(options, "dbname"), '@'))
        return fail(-EINVAL, "in the URL's password, write '@' as %40 and '/' as %2F", e);
    return 0;
}

void db_name_servers(const char *url, struct buf *out)
{
    AUTO(PQconninfoFree_drop) PQconninfoOption *options = PQconninfoParse(url, NULL);
    struct err ignored;
    if (options && check_url(url, &ignored) == 0)
        buf_add_text(out,
                     option_of(options, *option_of(options, "hostaddr") ? "hostaddr" : "host"));
}

/* Any other encoding would refuse some of a tenant's text, long after the set-up seemed to work. */
static int check_encoding(const struct db_connection *connection, struct err *e)
{
    const char *encoding = PQparameterStatus(connection->handle, "server_encoding");
    if (!encoding || text_equal(encoding, "UTF8") || text_equal(encoding, "SQL_ASCII"))
        return 0;
    return err_set(e, -EINVAL, "PostgreSQL: the database's encoding is %s; make one with UTF8",
                   encoding);
}

static int set_up_session(struct db_connection *connection, struct err *e)
{
    AUTO_RESULT PGresult *result = NULL;
    PGconn *handle = connection->handle;
    PQsetNoticeProcessor(handle, ignore_notice, NULL);
    int sent = PQsetnonblocking(handle, true) == 0 && PQsendQuery(handle, session_settings);
    if (finish(connection, sent, &result, e) < 0)
        return err_code(e);
    if (PQntuples(result) != 1)
        return fail(-EPROTO, "the server did not say when it started", e);
    connection->server = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    *connection->target->primary = connection->server;
    return 0;
}

static int open_connection(const struct db_target *target, struct db_connection **out,
                           struct err *e)
{
    AUTO(disconnect_drop) struct db_connection *connection = calloc(1, sizeof *connection);
    if (!connection || !(connection->prepared = json_object()))
        return err_no_memory(e);
    connection->target = target;
    if (check_url(target->url, e) < 0 || dial(connection, e) < 0 ||
        check_encoding(connection, e) < 0 || set_up_session(connection, e) < 0)
        return err_code(e);
    *out = TAKE(connection);
    return 0;
}

struct values {
    int count;
    Oid types[MAX_VALUES];
    const char *texts[MAX_VALUES];
    char digits[MAX_VALUES][sizeof "-9223372036854775808"];
};

static int convert_values(const struct db_value *args, struct values *out, struct err *e)
{
    for (out->count = 0; args && args->type != DB_END; args++) {
        int i = out->count++;
        if (i == MAX_VALUES)
            return err_set(e, -E2BIG, "a statement has more than %d values", MAX_VALUES);
        out->types[i] = args->type == DB_INTEGER ? BIGINT_OID : TEXT_OID;
        out->texts[i] = args->type == DB_INTEGER ? out->digits[i] : args->text;
        TEXT_FORMAT(out->digits[i], "%" PRId64, args->integer);
    }
    return 0;
}

#define STATEMENT_NAME_SIZE 24

/* Past the limit, a statement is prepared each time, as the server's unnamed one. */
static int prepare(struct db_connection *connection, const char *sql, const struct values *values,
                   char name[static STATEMENT_NAME_SIZE], struct err *e)
{
    AUTO_BUF struct buf key = {0};
    for (int i = 0; i < values->count; i++)
        buf_add_text(&key, values->types[i] == BIGINT_OID ? "i" : "t");
    buf_add_text(&key, sql);
    if (buf_check(&key, e) < 0)
        return err_code(e);

    int64_t known = json_int(connection->prepared, key.bytes);
    int64_t number = known ? known : (int64_t)json_object_size(connection->prepared) + 1;
    name[0] = '\0';
    if (number <= MAX_PREPARED)
        text_format(name, STATEMENT_NAME_SIZE, "s%" PRId64, number);
    if (known)
        return 0;
    AUTO_RESULT PGresult *result = NULL;
    int sent = PQsendPrepare(connection->handle, name, sql, values->count, values->types);
    if (finish(connection, sent, &result, e) < 0)
        return err_code(e);
    if (name[0] && json_object_set_new(connection->prepared, key.bytes, json_integer(number)) < 0)
        return fail(-EAGAIN, "out of memory", e); /* the name is taken, so start afresh */
    return 0;
}

static int visit_rows(const PGresult *result, db_visitor *visit, void *context, struct err *e)
{
    const char *columns[MAX_COLUMNS];
    int count = PQnfields(result), rows = PQntuples(result);
    if (count > MAX_COLUMNS)
        return err_set(e, -E2BIG, "a query has more than %d columns", MAX_COLUMNS);
    for (int row = 0; visit && row < rows; row++) {
        for (int i = 0; i < count; i++)
            columns[i] = PQgetvalue(result, row, i);
        if (visit(context, columns, (size_t)count, e) < 0)
            return err_code(e);
    }
    return rows;
}

static int run(struct db_connection *connection, const char *sql, const struct db_value *args,
               db_visitor *visit, void *context, struct err *e)
{
    struct values values;
    char name[STATEMENT_NAME_SIZE];
    if (convert_values(args, &values, e) < 0 || prepare(connection, sql, &values, name, e) < 0)
        return err_code(e);
    AUTO_RESULT PGresult *result = NULL;
    int sent =
        PQsendQueryPrepared(connection->handle, name, values.count, values.texts, NULL, NULL, 0);
    if (finish(connection, sent, &result, e) < 0)
        return err_code(e);
    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        return visit_rows(result, visit, context, e);
    return (int)strtol(PQcmdTuples(result), NULL, 10);
}

/* A server has nothing to say to an idle connection but goodbye. */
static bool is_usable(struct db_connection *connection)
{
    struct pollfd socket = {.fd = PQsocket(connection->handle), .events = POLLIN};
    return !is_superseded(connection) && PQtransactionStatus(connection->handle) == PQTRANS_IDLE &&
           poll(&socket, 1, 0) == 0;
}

const struct db_driver postgres_driver = {
    .connect = open_connection,
    .disconnect = disconnect,
    .run = run,
    .run_script = run_script,
    .is_usable = is_usable,
    .begin = BEGIN " SELECT pg_advisory_xact_lock(" WRITERS_LOCK ")",
    .begin_for_project = BEGIN " SELECT pg_advisory_xact_lock_shared(" WRITERS_LOCK ");"
                               " SELECT pg_advisory_xact_lock(" PROJECT_LOCKS ", hashtext('%s'))",
    .max_connections = DB_DEFAULT_CONNECTIONS,
    .kept_connections = 4,
    .shared = true,
};
