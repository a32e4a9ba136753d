#include "project/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"

enum { BATCH_ROWS = 128 };

struct new_event {
    enum event_type type;
    const char *project, *sandbox_name, *session_id, *snapshot_id, *reason;
};

static int add(struct transaction *transaction, const struct new_event *event, struct err *e)
{
    int counted =
        db_exec(transaction->db,
                "UPDATE projects SET last_event = last_event + 1 WHERE id = $1 AND deleted_at = 0",
                DB_ARGS(DB_STR(event->project)), e);
    if (counted <= 0)
        return counted;
    if (db_exec(
            transaction->db,
            "INSERT INTO events"
            " VALUES ($1, (SELECT last_event FROM projects WHERE id = $1), $2, $3, $4, $5, $6, $7)",
            DB_ARGS(DB_STR(event->project), DB_STR(event_type_words[event->type]),
                    DB_STR(event->sandbox_name), DB_STR(event->session_id),
                    DB_STR(event->snapshot_id), DB_STR(event->reason), DB_INT(clock_wall_ms())),
            e) < 0)
        return err_code(e);
    return transaction_signal(transaction, event->project, e);
}

int event_add_for_sandbox(struct transaction *transaction, enum event_type type,
                          const struct sandbox_row *sandbox, struct err *e)
{
    const struct new_event event = {type, sandbox->project_id, sandbox->name, "", "", ""};
    return sandbox->settings.exclusive ? 0 : add(transaction, &event, e);
}

int event_add_for_session(struct transaction *transaction, const struct sandbox_row *sandbox,
                          const struct session_row *session, struct err *e)
{
    static const enum event_type types[] = {[STATUS_RUNNING] = SESSION_RUNNING_EVENT,
                                            [STATUS_STOPPING] = SESSION_STOPPING_EVENT,
                                            [STATUS_SNAPSHOTTING] = SESSION_STOPPING_EVENT,
                                            [STATUS_STOPPED] = SESSION_STOPPED_EVENT,
                                            [STATUS_FAILED] = SESSION_FAILED_EVENT};
    const struct new_event event = {
        types[session->status], session->project_id, session->sandbox_name, session->id, "",
        session->stop_reason};
    return sandbox->settings.exclusive ? 0 : add(transaction, &event, e);
}

int event_add_for_snapshot(struct transaction *transaction, enum event_type type,
                           const struct snapshot_row *snapshot, struct err *e)
{
    if (snapshot->method == METHOD_BUILD || snapshot->method == METHOD_DRIVE)
        return 0;
    const char *reason =
        type == SNAPSHOT_CREATED_EVENT ? snapshot_method_words[snapshot->method] : "";
    const struct new_event event = {
        type,  snapshot->project_id, snapshot->sandbox_name, snapshot->session_id, snapshot->id,
        reason};
    return add(transaction, &event, e);
}

/* The events that are kept have the ids above `purged`, up to `last`. */
struct kept_range {
    int64_t purged, last;
};

static int read_range(const struct event_reader *reader, struct kept_range *out, struct err *e)
{
    int64_t ids[2] = {0};
    int found =
        db_numbers(reader->db, "SELECT purged_event, last_event FROM projects WHERE id = $1",
                   DB_ARGS(DB_STR(reader->project)), ids, e);
    *out = (struct kept_range){ids[0], ids[1]};
    return found;
}

static int check_position(int64_t position, const struct kept_range *kept, struct err *e)
{
    if (position < kept->purged)
        return err_refuse(e, -ESTALE, REFUSED_EVENTS_GONE,
                          "the events up to %" PRId64
                          " are no longer kept; `after=0` gives the rest",
                          kept->purged);
    if (position > kept->last)
        return err_bad_request(e, "`after` is past this project's last event, which is %" PRId64,
                               kept->last);
    return 0;
}

int event_reader_open(struct db *db, const struct event_query *query, struct event_reader *out,
                      struct err *e)
{
    struct kept_range kept;
    if (query->sandbox_name && !name_is_valid(query->sandbox_name))
        return err_bad_request(e, "`sandbox` is a name of 1 to 128 letters, digits, '_' and '-'");
    out->db = db;
    TEXT_COPY(out->project, query->project);
    TEXT_COPY(out->sandbox_name, query->sandbox_name ? query->sandbox_name : "");
    /* The subscription comes before the first look, so that no commit falls between them. */
    if (query->follows && !subscription_begin(&out->subscription, db_signals(db), query->project,
                                              PROJECT_MAX_FOLLOWERS))
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "a project may have %d followers of its events on a host; close some",
                          PROJECT_MAX_FOLLOWERS);
    if (read_range(out, &kept, e) < 0)
        return err_code(e);
    bool starts_now = query->follows && query->after == AFTER_UNSET;
    out->position = starts_now ? kept.last : query->after > 0 ? query->after : kept.purged;
    out->newest = kept.last;
    return check_position(out->position, &kept, e);
}

int event_reader_next(struct event_reader *reader, struct rows *out, struct err *e)
{
    struct kept_range kept;
    if (reader->position == reader->newest)
        return 0;
    /* The purge raises its mark before it deletes, so a look after the read cannot miss a gap. */
    if (rows_select(reader->db, &event_table,
                    "WHERE project_id = $1 AND id > $2 AND id <= $3"
                    " AND ($4 = '' OR sandbox_name = $4) ORDER BY id LIMIT $5",
                    DB_ARGS(DB_STR(reader->project), DB_INT(reader->position),
                            DB_INT(reader->newest), DB_STR(reader->sandbox_name),
                            DB_INT(BATCH_ROWS)),
                    out, e) < 0 ||
        read_range(reader, &kept, e) < 0 || check_position(reader->position, &kept, e) < 0)
        return err_code(e);
    reader->position = out->count < BATCH_ROWS
                           ? reader->newest
                           : ((const struct event_row *)rows_at(out, BATCH_ROWS - 1))->id;
    return (int)out->count;
}

int event_reader_wait(struct event_reader *reader, struct err *e)
{
    struct kept_range kept;
    /* Only other hosts' events come without a signal. */
    if (!subscription_wait(&reader->subscription, clock_steady_ms() + SECOND_MS) &&
        !db_is_shared(reader->db))
        return 0;
    if (read_range(reader, &kept, e) < 0)
        return err_code(e);
    reader->newest = kept.last;
    return check_position(reader->position, &kept, e);
}

void event_reader_close(struct event_reader *reader)
{
    subscription_end(&reader->subscription);
}
