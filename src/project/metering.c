#include "project/metering.h"

#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "base/hex.h"
#include "base/text.h"

/* Each minute is a statement, during which the project's other writers wait. */
#define MAX_SPREAD DAY_MS

/* What a session has used in some time. */
struct use {
    int64_t cpu_ms, duration, ingress, egress;
};

static int add_tag(void *text, const char *const *columns, size_t count, struct err *e)
{
    buf_add(text, columns[0], strlen(columns[0]) + 1);
    buf_add(text, columns[1], strlen(columns[1]) + 1);
    return buf_check(text, e);
}

/* Keeps a copy of a sandbox's present tags, and gives its name: a hash, or "" if it has none. */
static int keep_tags(struct db *db, const char *project, const char *sandbox_id,
                     char out[static TAG_SET_SIZE], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    *out = '\0';
    int count = db_run(db, "SELECT name, value FROM tags WHERE sandbox_id = $1 ORDER BY name",
                       DB_ARGS(DB_STR(sandbox_id)), add_tag, &text, e);
    if (count <= 0)
        return count;
    buf_add_text(&text, project);
    if (text.failed || !SHA256((const uint8_t *)text.bytes, text.length, digest))
        return err_no_memory(e);
    hex_encode(out, digest, TAG_SET_SIZE / 2);
    return db_exec(
        db,
        "INSERT INTO metered_tags SELECT $1, $2, name, value, $4 FROM tags"
        " WHERE sandbox_id = $3 ON CONFLICT DO NOTHING",
        DB_ARGS(DB_STR(project), DB_STR(out), DB_STR(sandbox_id), DB_INT(clock_wall_ms())), e);
}

/* Takes from `amount` the share that `part` has of `whole`. */
static int64_t take_share(int64_t *amount, int64_t part, int64_t whole)
{
    int64_t share = part < whole ? (int64_t)((__int128)*amount * part / whole) : *amount;
    *amount -= share;
    return share;
}

static int spread(struct db *db, const struct session_row *session, const char *tag_set,
                  struct use left, int64_t until, struct err *e)
{
    int64_t from = MAX(until - MAX_SPREAD, MAX(session->metered_at, session->created_at));
    bool is_first = !session->metered_at;
    do {
        int64_t minute = metering_minute(from), whole = until - from;
        int64_t part = minute + MINUTE_MS - from;
        /* Its duration begins only once it has started, so that lies at the end of the time. */
        int64_t duration = MAX(0, left.duration - MAX(0, whole - part));
        left.duration -= duration;
        if (db_exec(
                db,
                METERING_INSERT "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0)" METERING_OR_ADD,
                DB_ARGS(DB_STR(session->project_id), DB_INT(minute), DB_STR(tag_set),
                        DB_INT(take_share(&left.cpu_ms, part, whole)),
                        DB_INT(duration * session->vcpus), DB_INT(duration * session->memory_mb),
                        DB_INT(take_share(&left.ingress, part, whole)),
                        DB_INT(take_share(&left.egress, part, whole)), DB_INT(is_first)),
                e) < 0)
            return err_code(e);
        is_first = false;
        from += part;
    } while (from < until);
    return 0;
}

static int add_to_totals(struct db *db, const struct session_row *session, const struct use *use,
                         struct err *e)
{
    return db_exec(db,
                   "UPDATE projects SET total_cpu = total_cpu + $2, total_vcpu = total_vcpu + $3,"
                   " total_memory = total_memory + $4, total_ingress = total_ingress + $5,"
                   " total_egress = total_egress + $6 WHERE id = $1",
                   DB_ARGS(DB_STR(session->project_id), DB_INT(use->cpu_ms),
                           DB_INT(use->duration * session->vcpus),
                           DB_INT(use->duration * session->memory_mb), DB_INT(use->ingress),
                           DB_INT(use->egress)),
                   e);
}

int metering_add_session(struct transaction *transaction, struct session_row *session,
                         int64_t until, struct err *e)
{
    struct db *db = transaction->db;
    char tag_set[TAG_SET_SIZE];
    until = MAX(until, MAX(session->metered_at, session->created_at));
    int64_t duration = session->started_at ? until - session->started_at : 0;
    /* A figure is lower than an earlier one only if the last measurement failed. */
    const struct use use = {
        MAX(0, session->cpu - session->metered_cpu), MAX(0, duration - session->metered_duration),
        MAX(0, session->ingress + session->port_ingress - session->metered_ingress),
        MAX(0, session->egress + session->port_egress - session->metered_egress)};
    if (keep_tags(db, session->project_id, session->sandbox_id, tag_set, e) < 0 ||
        spread(db, session, tag_set, use, until, e) < 0 || add_to_totals(db, session, &use, e) < 0)
        return err_code(e);
    session->metered_at = until;
    session->metered_cpu += use.cpu_ms;
    session->metered_duration += use.duration;
    session->metered_ingress += use.ingress;
    session->metered_egress += use.egress;
    return 0;
}

static int change_stored(struct db *db, const char *project, const char *tag_set, int64_t change,
                         int64_t now, struct err *e)
{
    return db_exec(db,
                   METERING_INSERT "VALUES ($1, $2, $3, 0, 0, 0, 0, 0, 0, $4, $5)" METERING_OR_ADD,
                   DB_ARGS(DB_STR(project), DB_INT(metering_minute(now)), DB_STR(tag_set),
                           DB_INT(change), DB_INT(change * (now % MINUTE_MS / SECOND_MS))),
                   e);
}

int metering_add_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                          int64_t cost, struct err *e)
{
    struct db *db = transaction->db;
    snapshot->cost = cost;
    if (keep_tags(db, snapshot->project_id, snapshot->sandbox_id, snapshot->tag_set, e) < 0)
        return err_code(e);
    return change_stored(db, snapshot->project_id, snapshot->tag_set, cost, clock_wall_ms(), e);
}

int metering_release_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                              struct err *e)
{
    struct db *db = transaction->db;
    int64_t now = clock_wall_ms();
    if (!*snapshot->tag_set)
        return 0;
    if (change_stored(db, snapshot->project_id, snapshot->tag_set, -snapshot->cost, now, e) < 0 ||
        change_stored(db, snapshot->project_id, "", snapshot->cost, now, e) < 0)
        return err_code(e);
    *snapshot->tag_set = '\0';
    return db_exec(db, "UPDATE snapshots SET tag_set = '' WHERE id = $1",
                   DB_ARGS(DB_STR(snapshot->id)), e);
}

int metering_add_stored(struct transaction *transaction, const char *project, int64_t change,
                        struct err *e)
{
    return change_stored(transaction->db, project, "", change, clock_wall_ms(), e);
}

int metering_end_project(struct transaction *transaction, const char *project, struct err *e)
{
    AUTO_ROWS struct rows running = {0};
    int64_t now = clock_wall_ms();
    if (rows_select(transaction->db, &session_table, "WHERE project_id = $1 AND ended_at = 0",
                    DB_ARGS(DB_STR(project)), &running, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < running.count; i++) {
        struct session_row *session = rows_at(&running, i);
        if (metering_add_session(transaction, session, session->seen_at, e) < 0)
            return err_code(e);
    }
    return db_exec(
        transaction->db,
        METERING_INSERT "SELECT $1, $2, tag_set, 0, 0, 0, 0, 0, 0, -SUM(stored_change),"
                        " -SUM(stored_change) * $3 FROM metering WHERE project_id = $1"
                        " GROUP BY tag_set HAVING SUM(stored_change) <> 0" METERING_OR_ADD,
        DB_ARGS(DB_STR(project), DB_INT(metering_minute(now)), DB_INT(now % MINUTE_MS / SECOND_MS)),
        e);
}
