#include "sandbox/session_calls.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "project/events.h"
#include "sandbox/admission.h"
#include "sandbox/due_stop.h"
#include "sandbox/halt.h"
#include "sandbox/process_snapshot.h"
#include "sandbox/recovery.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sandboxes.h"
#include "sandbox/session_network.h"
#include "sandbox/sessions.h"
#include "sandbox/spec.h"
#include "sandbox/stop.h"
#include "sandbox/unsaved_disk.h"

/* A session whose sandbox's lock is held. */
struct locked_session {
    struct sandbox_lock lock;
    struct live_session *live; /* NULL if it has ended */
};

static void unlock_session(struct locked_session *locked)
{
    if (locked->live)
        session_release(locked->live);
    sandbox_unlock(&locked->lock);
}

static int lock_session(struct service *service, const char *project, const char *id,
                        struct locked_session *locked, struct session_row *row, struct err *e)
{
    if (session_find(service, project, id, row, e) < 0 ||
        sandbox_lock(&locked->lock, service, row->sandbox_id, e) < 0)
        return err_code(e);
    stop_if_halting(service, row->id);
    if (session_find(service, project, id, row, e) < 0 ||
        recovery_mend_session(service, row, e) < 0)
        return err_code(e);
    if (row->ended_at)
        return 0;
    int held = live_hold_running(service, project, id, &locked->live, e);
    return held < 0 && held != -EEXIST ? err_moved(e) : held;
}

static int lock_running_session(struct service *service, const char *project, const char *id,
                                struct locked_session *locked, struct session_row *row,
                                struct err *e)
{
    if (lock_session(service, project, id, locked, row, e) < 0)
        return err_code(e);
    return locked->live ? 0 : session_refuse(row->status, e);
}

void session_outcome_clear(struct session_outcome *outcome)
{
    session_row_clear(&outcome->session);
    snapshot_row_clear(&outcome->snapshot);
    sandbox_row_clear(&outcome->sandbox);
}

/* As lock_session. Returns 1 if the session runs or has an unsaved disk here, and otherwise 0. */
static int lock_with_disk(struct service *service, const char *project, const char *id,
                          struct locked_session *locked, struct session_outcome *out, struct err *e)
{
    struct disk_row disk;
    int result = lock_session(service, project, id, locked, &out->session, e);
    struct err failure;
    int unsaved = out->session.ended_at
                      ? disk_find_unsaved_here(service, id, &disk, result < 0 ? &failure : e)
                      : 0;
    out->admitted = unsaved > 0 || out->session.status == STATUS_RUNNING;
    return result < 0 ? result : locked->live ? 1 : unsaved;
}

/* `reason` is NULL for a session that is to go on. */
static int snapshot_processes(struct service *service, const char *project, const char *id,
                              struct capture capture, const char *reason,
                              struct session_outcome *out, struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    if (lock_running_session(service, project, id, &locked, &out->session, e) < 0 ||
        process_snapshot_check(locked.live, e) < 0)
        return err_code(e);
    out->admitted = true;
    return reason ? live_pause(locked.live, reason, capture, &out->snapshot, e)
                  : live_snapshot_processes(locked.live, capture, &out->snapshot, e);
}

static int stop_with_disk(struct service *service, const char *project, const char *id,
                          struct session_outcome *out, struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    if (session_find(service, project, id, &out->session, e) < 0)
        return err_code(e);
    halt_start_in_progress(service, &out->session, STOP_REQUESTED);
    int result = lock_with_disk(service, project, id, &locked, out, e);
    if (result > 0)
        result = locked.live ? live_stop_as_set(locked.live, STOP_REQUESTED, &out->snapshot, e)
                             : unsaved_disk_save(service, &out->session,
                                                 CAPTURE_BY(METHOD_AUTOMATIC), &out->snapshot, e);
    if (result >= 0 && !locked.live) {
        result = unsaved_drives_save(service, &out->session, e);
        out->admitted |= result != 0;
    }
    return result;
}

int session_stop(struct service *service, const char *project, const char *id, bool processes,
                 struct session_outcome *out, struct err *e)
{
    if (processes && session_find(service, project, id, &out->session, e) < 0)
        return err_code(e);
    /* A pause may be repeated, as a stop may. */
    bool pauses = processes && !text_equal(out->session.stop_reason, STOP_PAUSED);
    int result = pauses ? snapshot_processes(service, project, id, CAPTURE_BY(METHOD_AUTOMATIC),
                                             STOP_PAUSED, out, e)
                        : stop_with_disk(service, project, id, out, e);
    if (result < 0 || session_find(service, project, id, &out->session, e) < 0)
        return err_code(e);
    return row_find(service->db, &sandbox_table, "WHERE id = $1 AND project_id = $2",
                    DB_ARGS(DB_STR(out->session.sandbox_id), DB_STR(project)), &out->sandbox, e);
}

int session_pause(struct service *service, const char *project, const char *id, bool processes,
                  struct session_outcome *out, struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    const struct capture capture = CAPTURE_BY(METHOD_AUTOMATIC);
    if (lock_running_session(service, project, id, &locked, &out->session, e) < 0 ||
        admission_check_store(service, project, e) < 0)
        return err_code(e);
    if (processes && process_snapshot_check(locked.live, e) < 0) {
        if (e->reason != REFUSED_UNSUPPORTED)
            return err_code(e);
        processes = false;
    }
    out->admitted = true;
    return processes ? live_pause(locked.live, STOP_PAUSED, capture, &out->snapshot, e)
                     : live_stop(locked.live, STOP_PAUSED, &capture, &out->snapshot, e);
}

int session_snapshot(struct service *service, const char *project, const char *id,
                     const struct snapshot_request *request, struct session_outcome *out,
                     struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    const struct capture capture = {.method = METHOD_MANUAL, .lifetime = request->lifetime};
    struct session_row *session = &out->session;
    if (request->processes) {
        const char *reason = request->keep_running ? NULL : STOP_SNAPSHOT;
        if (snapshot_processes(service, project, id, capture, reason, out, e) < 0)
            return err_code(e);
        return session_find(service, project, id, session, e);
    }
    if (session_find(service, project, id, session, e) < 0)
        return err_code(e);
    int has_disk = session->status == STATUS_SNAPSHOTTING
                       ? 0
                       : lock_with_disk(service, project, id, &locked, out, e);
    if (has_disk <= 0)
        return has_disk < 0 ? has_disk : session_refuse(session->status, e);
    /* This check comes before anything stops, so that a refusal leaves the session as it was. */
    if (admission_check_store(service, project, e) < 0)
        return err_code(e);
    int result = !locked.live ? unsaved_disk_save(service, session, capture, &out->snapshot, e)
                 : request->keep_running
                     ? live_snapshot(locked.live, capture, &out->snapshot, e)
                     : live_stop(locked.live, STOP_SNAPSHOT, &capture, &out->snapshot, e);
    return result < 0 ? result : session_find(service, project, id, session, e);
}

/* Opens a transaction in which the row is current and running. */
static int begin_change(struct service *service, struct transaction *transaction,
                        struct session_row *row, struct err *e)
{
    if (transaction_begin(transaction, service->db, row->project_id, e) < 0 ||
        session_find(service, row->project_id, row->id, row, e) < 0)
        return err_code(e);
    return row->status == STATUS_RUNNING ? 0 : session_refuse(row->status, e);
}

/* The lock is taken only if need be, so that a long snapshot does not make the change too late. */
static int begin_deadline_change(struct service *service, const char *project, const char *id,
                                 struct locked_session *locked, struct transaction *transaction,
                                 struct session_row *out, struct err *e)
{
    if (session_find(service, project, id, out, e) < 0 ||
        (session_hold(service, project, id, &locked->live, e) < 0 &&
         lock_running_session(service, project, id, locked, out, e) < 0))
        return err_code(e);
    return begin_change(service, transaction, out, e);
}

static int move_deadline(struct transaction *transaction, struct live_session *live,
                         int64_t duration, struct session_row *row, struct err *e)
{
    if (!halt_postpone(live, duration))
        return session_refuse(STATUS_STOPPING, e);
    row->timeout += duration;
    if (session_save(transaction, row, e) < 0 || transaction_commit(transaction, e) < 0) {
        halt_postpone(live, -duration);
        return err_code(e);
    }
    return 0;
}

int session_extend(struct service *service, const char *project, const char *id, int64_t duration,
                   struct session_row *out, struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (begin_deadline_change(service, project, id, &locked, &transaction, out, e) < 0)
        return err_code(e);
    if (duration > MAX_SESSION_TIMEOUT - out->timeout)
        return err_refuse(e, -EINVAL, REFUSED_TIMEOUT_TOO_LONG,
                          "a session may last 24 hours, so this one can have %" PRId64 " ms more",
                          MAX_SESSION_TIMEOUT - out->timeout);
    return move_deadline(&transaction, locked.live, duration, out, e);
}

int session_set_time_left(struct service *service, const char *project, const char *id,
                          int64_t time_left, enum deadline_move move, struct session_row *out,
                          struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (begin_deadline_change(service, project, id, &locked, &transaction, out, e) < 0)
        return err_code(e);
    int64_t age = clock_steady_ms() + locked.live->wall_offset - out->started_at;
    int64_t change = MIN(age + time_left, MAX_SESSION_TIMEOUT) - out->timeout;
    if (change <= 0 && move == MOVE_ONLY_LATER)
        return 0;
    return move_deadline(&transaction, locked.live, change, out, e);
}

static int record_policy(struct service *service, struct session_row *session,
                         const struct network_policy *policy, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    if (begin_change(service, &transaction, session, e) < 0 ||
        row_get(service->db, &sandbox_table, session->sandbox_id, &sandbox, e) < 0)
        return err_code(e);
    network_policy_copy(&session->network_policy, policy);
    network_policy_copy(&sandbox.settings.network_policy, policy);
    if (row_update(service->db, &sandbox_table, &sandbox, e) < 0 ||
        event_add_for_sandbox(&transaction, SANDBOX_UPDATED_EVENT, &sandbox, e) < 0 ||
        session_save(&transaction, session, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int change_policy(struct live_session *live, struct session_row *session,
                         const struct network_policy *policy, struct proxy_grant *grant,
                         struct err *e)
{
    LOCKED(&live->network.lock);
    if (session_network_prepare(live, policy, grant, e) < 0 ||
        record_policy(live->service, session, policy, e) < 0)
        return err_code(e);
    /* A guest must not run on under a policy other than the one that its row shows. */
    if (session_network_apply(live, policy, grant, e) < 0) {
        halt_request(live, STOP_ERROR, clock_steady_ms());
        return err_wrap(e, "the session is stopped, because its new policy could not be applied");
    }
    return 0;
}

int session_set_network(struct service *service, const char *project, const char *id,
                        struct network_policy *policy, struct session_row *out, struct err *e)
{
    AUTO(unlock_session) struct locked_session locked = {0};
    AUTO(proxy_grant_clear) struct proxy_grant grant = {0};
    if (lock_running_session(service, project, id, &locked, out, e) < 0 ||
        settings_check_policy(policy, runtime_traits(service->runtime)->network, e) < 0 ||
        policy_seal(service, project, policy, e) < 0 ||
        change_policy(locked.live, out, policy, &grant, e) < 0)
        return err_code(e);
    /* A guest that is slow to answer must not keep its sandbox from being stopped. */
    sandbox_unlock(&locked.lock);
    session_network_introduce(locked.live, &grant);
    return 0;
}
