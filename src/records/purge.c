#include "records/purge.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "records/rows.h"

#define KEEP_ENDED_ROWS (30 * DAY_MS)
#define KEEP_ACTIVITY (90 * DAY_MS)
#define KEEP_EVENTS (7 * DAY_MS)

/* For each project. A network policy is the one part of these rows that a tenant can make large. */
enum { MAX_SESSIONS = 100000, MAX_SNAPSHOTS = 100000, MAX_ACTIVITY = 1000000, MAX_EVENTS = 100000 };
#define MAX_POLICY_BYTES (64 * MIB)

#define DELETE_BATCH(table, condition)                                                             \
    "DELETE FROM " table " WHERE id IN (SELECT id FROM " table " WHERE " condition " LIMIT 2000)"

/* The session has ended, holds no disk, and is not its sandbox's latest. */
#define SESSION_IS_HISTORY                                                                         \
    "ended_at > 0 AND NOT EXISTS (SELECT 1 FROM disks WHERE session_id = sessions.id)"             \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes"                                                     \
    " WHERE sandboxes.id = sessions.sandbox_id AND session_id = sessions.id)"

/* A lost host will never clear its logs, so they hold nothing up. */
#define HAS_NO_LOGS "(has_logs = 0 OR node_id NOT IN (SELECT id FROM nodes WHERE gone = 0))"
#define SESSION_CAN_GO SESSION_IS_HISTORY " AND " HAS_NO_LOGS

/*
 * Collection reads the rows of each disk's parent and memory, and for a while of the parent's
 * parent.
 */
#define SNAPSHOT_CAN_GO                                                                            \
    "status <> 'created' AND id NOT IN (SELECT parent_id FROM disks"                               \
    " UNION ALL SELECT memory_id FROM disks"                                                       \
    " UNION ALL SELECT snapshots.parent_id FROM disks, snapshots"                                  \
    " WHERE snapshots.id = disks.parent_id)"

int purge_old_rows(struct db *db, int64_t now, struct err *e)
{
    static const struct {
        const char *sql;
        int64_t age;
    } purges[] = {
        {DELETE_BATCH("sessions", "ended_at <= $1 AND " SESSION_CAN_GO), KEEP_ENDED_ROWS},
        {DELETE_BATCH("snapshots", "updated_at < $1 AND " SNAPSHOT_CAN_GO), KEEP_ENDED_ROWS},
        {DELETE_BATCH("builds", "updated_at < $1"), KEEP_ENDED_ROWS},
        {DELETE_BATCH("tokens", "revoked_at BETWEEN 1 AND $1 OR expires_at BETWEEN 1 AND $1"),
         KEEP_ACTIVITY},
        {DELETE_BATCH("sign_ins", "expires_at < $1"), 0},
        {DELETE_BATCH("activity", "created_at < $1"), KEEP_ACTIVITY},
        {"DELETE FROM prefetch_lists WHERE updated_at < $1", KEEP_ACTIVITY},
        {"DELETE FROM nodes WHERE gone = 1 AND seen_at < $1", KEEP_ENDED_ROWS},
    };
    int total = db_exec(db, "DELETE FROM tags WHERE " TAG_CAN_GO, NULL, e);
    if (total < 0)
        return total;
    for (size_t i = 0; i < COUNT_OF(purges); i++) {
        int count = db_exec(db, purges[i].sql, DB_ARGS(DB_INT(now - purges[i].age)), e);
        if (count < 0)
            return count;
        total += count;
    }
    return total;
}

/* Events go in the order of their ids, whatever their hosts' clocks said, so the rest have no gap.
 */
static int find_event_cutoff(struct db *db, const char *project, int64_t now, int64_t *out,
                             struct err *e)
{
    int64_t ids[3] = {0};
    if (db_numbers(db,
                   "SELECT (SELECT MIN(id) FROM events WHERE project_id = $1),"
                   " (SELECT MAX(id) FROM events WHERE project_id = $1),"
                   " (SELECT id FROM events WHERE project_id = $1 AND created_at >= $2"
                   "  ORDER BY id LIMIT 1)",
                   DB_ARGS(DB_STR(project), DB_INT(now - KEEP_EVENTS)), ids, e) < 0)
        return err_code(e);
    int64_t first = ids[0], last = ids[1], first_recent = ids[2];
    int64_t cutoff = MAX(last - MAX_EVENTS, first_recent ? first_recent - 1 : last);
    *out = cutoff >= first ? cutoff : 0;
    return 0;
}

int purge_find_cutoffs(struct db *db, const char *project, int64_t now, struct purge_cutoffs *out,
                       struct err *e)
{
    *out = (struct purge_cutoffs){0};
    if (find_event_cutoff(db, project, now, &out->events, e) < 0 ||
        db_numbers(db,
                   "SELECT MAX(ended_at) FROM (SELECT ended_at, ROW_NUMBER() OVER newest AS place,"
                   " SUM(length) OVER newest AS bytes"
                   " FROM (SELECT ended_at, LENGTH(network_policy) AS length FROM sessions"
                   "  WHERE project_id = $1 AND " SESSION_IS_HISTORY ") AS history"
                   " WINDOW newest AS (ORDER BY ended_at DESC ROWS UNBOUNDED PRECEDING)) AS ranked"
                   " WHERE place > $2 OR bytes > $3",
                   DB_ARGS(DB_STR(project), DB_INT(MAX_SESSIONS), DB_INT(MAX_POLICY_BYTES)),
                   &out->sessions, e) < 0 ||
        db_numbers(db,
                   "SELECT updated_at FROM snapshots WHERE project_id = $1 AND status <> 'created'"
                   " ORDER BY updated_at DESC LIMIT 1 OFFSET $2",
                   DB_ARGS(DB_STR(project), DB_INT(MAX_SNAPSHOTS)), &out->snapshots, e) < 0)
        return err_code(e);
    return db_numbers(db,
                      "SELECT created_at FROM activity WHERE project_id = $1"
                      " ORDER BY created_at DESC LIMIT 1 OFFSET $2",
                      DB_ARGS(DB_STR(project), DB_INT(MAX_ACTIVITY)), &out->activity, e);
}

int purge_excess_rows(struct db *db, const char *project, const struct purge_cutoffs *cutoffs,
                      struct err *e)
{
    const struct {
        const char *sql;
        int64_t cutoff;
    } purges[] = {
        {DELETE_BATCH("sessions", "project_id = $1 AND ended_at <= $2 AND " SESSION_CAN_GO),
         cutoffs->sessions},
        {DELETE_BATCH("snapshots", "project_id = $1 AND updated_at <= $2 AND " SNAPSHOT_CAN_GO),
         cutoffs->snapshots},
        {DELETE_BATCH("activity", "project_id = $1 AND created_at <= $2"), cutoffs->activity},
        /* The mark comes first, so that a reader is refused before it can miss anything. */
        {"UPDATE projects SET purged_event = $2 WHERE id = $1 AND purged_event < $2",
         cutoffs->events},
        {DELETE_BATCH("events", "project_id = $1 AND id <= $2") " AND project_id = $1",
         cutoffs->events},
    };
    int total = 0;
    for (size_t i = 0; i < COUNT_OF(purges); i++) {
        const struct db_value *args = DB_ARGS(DB_STR(project), DB_INT(purges[i].cutoff));
        int count = purges[i].cutoff ? db_exec(db, purges[i].sql, args, e) : 0;
        if (count < 0)
            return count;
        total += count;
    }
    return total;
}
