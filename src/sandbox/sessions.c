#include "sandbox/sessions.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "project/events.h"
#include "project/metering.h"

#define TO(status) (1u << (status))

static const unsigned legal_moves[] = {
    [STATUS_PENDING] = TO(STATUS_RUNNING) | TO(STATUS_FAILED),
    [STATUS_RUNNING] = TO(STATUS_STOPPING) | TO(STATUS_SNAPSHOTTING) | TO(STATUS_STOPPED),
    [STATUS_STOPPING] = TO(STATUS_STOPPED),
    [STATUS_SNAPSHOTTING] = TO(STATUS_STOPPED),
    [STATUS_STOPPED] = 0,
    [STATUS_FAILED] = 0,
};

int session_find(struct service *service, const char *project, const char *id,
                 struct session_row *out, struct err *e)
{
    int found = row_find(service->db, &session_table, "WHERE id = $1 AND project_id = $2",
                         DB_ARGS(DB_STR(id), DB_STR(project)), out, e);
    if (found <= 0)
        return found < 0 ? found : err_unknown_session(e, id);
    return 0;
}

void session_log_failure(const char *id, const struct err *e)
{
    log_line(e->reason ? "warning" : "error", "session %s: %s", id, e->text);
}

/* A sandbox is only ever running, stopping or stopped. */
static enum status sandbox_status(enum status of_session)
{
    if (of_session == STATUS_RUNNING)
        return STATUS_RUNNING;
    bool ending = of_session == STATUS_STOPPING || of_session == STATUS_SNAPSHOTTING;
    return ending ? STATUS_STOPPING : STATUS_STOPPED;
}

int64_t session_duration(const struct session_row *session)
{
    return session->started_at ? session->ended_at - session->started_at : 0;
}

/*
 * A sandbox that has run before has been paused. Unless its tenant or its deadline ends it, it goes
 * back to that pause. Any other has files only if its first session kept them.
 */
static bool leaves_nothing(const struct sandbox_row *sandbox, const struct session_row *session)
{
    const char *reason = session->stop_reason;
    bool keeps_files = sandbox->settings.persistent || text_equal(reason, STOP_PAUSED) ||
                       text_equal(reason, STOP_SNAPSHOT);
    if (sandbox->total_duration == 0)
        return !keeps_files || session->status == STATUS_FAILED;
    return !keeps_files && (text_equal(reason, STOP_TIMEOUT) || text_equal(reason, STOP_REQUESTED));
}

int64_t sandbox_deletion_time(const struct sandbox_row *sandbox, const struct session_row *session)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    if (settings->ephemeral && leaves_nothing(sandbox, session))
        return DELETE_AT_ONCE;
    return settings->stopped_lifetime && session->ended_at
               ? session->ended_at + clock_max_lag_ms() + settings->stopped_lifetime
               : 0;
}

static int write_rows(struct transaction *transaction, struct session_row *session, bool has_moved,
                      struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    session->updated_at = clock_wall_ms();
    if (row_update(transaction->db, &session_table, session, e) < 0 ||
        row_get(transaction->db, &sandbox_table, session->sandbox_id, &sandbox, e) < 0 ||
        (has_moved && event_add_for_session(transaction, &sandbox, session, e) < 0))
        return err_code(e);
    if (!text_equal(sandbox.session_id, session->id))
        return 0;

    if (sandbox.status != sandbox_status(session->status))
        sandbox.status_updated_at = session->updated_at;
    sandbox.status = sandbox_status(session->status);
    sandbox.updated_at = session->updated_at;
    sandbox.expires_at =
        session->status == STATUS_RUNNING ? session->started_at + session->timeout : 0;
    TEXT_COPY(sandbox.cwd, session->cwd);
    if (has_moved && !legal_moves[session->status]) {
        sandbox.delete_at = sandbox_deletion_time(&sandbox, session);
        sandbox.total_duration += session_duration(session);
        sandbox.total_cpu += session->cpu;
        sandbox.total_ingress += session->ingress;
        sandbox.total_egress += session->egress;
    }
    return row_update(transaction->db, &sandbox_table, &sandbox, e);
}

int session_save(struct transaction *transaction, struct session_row *session, struct err *e)
{
    return write_rows(transaction, session, false, e);
}

/* A session whose end nobody saw is taken to have lasted until its usage was last noted. */
static int64_t last_seen(const struct session_row *session)
{
    int64_t seen_at = MAX(session->updated_at, session->seen_at);
    if (!session->started_at)
        return seen_at;
    return MIN(seen_at, session->started_at + session->timeout);
}

int session_move(struct transaction *transaction, struct session_row *session, enum status next,
                 struct err *e)
{
    if (!(legal_moves[session->status] & TO(next)))
        return err_set(e, -ESTALE, "session %s is %s, and cannot become %s", session->id,
                       status_words[session->status], status_words[next]);
    bool ends = !legal_moves[next];
    session->status = next;
    if (ends) {
        int64_t earliest = session->started_at ? session->started_at : session->created_at;
        session->ended_at =
            MAX(session->ended_at ? session->ended_at : last_seen(session), earliest);
        if (metering_add_session(transaction, session, session->ended_at, e) < 0)
            return err_code(e);
    }
    return write_rows(transaction, session, true, e);
}
