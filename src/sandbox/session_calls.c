#include "sandbox/session_calls.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/halt.h"
#include "sandbox/lock.h"
#include "sandbox/recovery.h"
#include "sandbox/sandboxes.h"
#include "sandbox/sessions.h"
#include "sandbox/settings.h"
#include "sandbox/stop.h"
#include "sandbox/unsaved_disk.h"

/* A session at its sandbox's gate. */
struct visit {
    struct gate gate;
    struct live_session *live; /* NULL if it has ended */
};

static void visit_end(struct visit *visit)
{
    if (visit->live)
        session_release(visit->live);
    gate_leave(&visit->gate);
}

static int visit_begin(struct service *service, const char *project, const char *id,
                       struct visit *visit, struct session_row *row, struct err *e)
{
    if (session_find(service, project, id, row, e) < 0 ||
        gate_enter(&visit->gate, service, row->sandbox_id, e) < 0)
        return err_code(e);
    stop_if_halting(service, row->id);
    if (session_find(service, project, id, row, e) < 0 ||
        recovery_mend_session(service, row, e) < 0)
        return err_code(e);
    if (row->ended_at)
        return 0;
    int held = live_hold_running(service, project, id, &visit->live, e);
    return held < 0 && held != -EEXIST ? err_moved(e) : held;
}

static int visit_running(struct service *service, const char *project, const char *id,
                         struct visit *visit, struct session_row *row, struct err *e)
{
    if (visit_begin(service, project, id, visit, row, e) < 0)
        return err_code(e);
    return visit->live ? 0 : session_refuse(row->status, e);
}

int session_stop(struct service *service, const char *project, const char *id,
                 struct session_row *out, struct snapshot_row *snapshot, struct err *e)
{
    AUTO(visit_end) struct visit visit = {0};
    const struct capture automatic = {.method = METHOD_AUTOMATIC};
    int result = visit_begin(service, project, id, &visit, out, e);
    if (result == 0 && visit.live)
        result = live_stop_as_set(visit.live, STOP_REQUESTED, snapshot, e);
    else if (result == 0 && has_kept_disk_here(service, out))
        result = kept_disk_save(service, out, automatic, snapshot, e);
    return result < 0 ? result : session_find(service, project, id, out, e);
}

int session_snapshot(struct service *service, const char *project, const char *id,
                     const struct snapshot_request *request, struct session_row *out,
                     struct snapshot_row *snapshot, struct err *e)
{
    AUTO(visit_end) struct visit visit = {0};
    const struct capture capture = {.method = METHOD_MANUAL, .lifetime = request->lifetime};
    if (session_find(service, project, id, out, e) < 0)
        return err_code(e);
    if (out->status == STATUS_SNAPSHOTTING)
        return session_refuse(out->status, e);
    if (visit_begin(service, project, id, &visit, out, e) < 0)
        return err_code(e);
    if (!visit.live && !has_kept_disk_here(service, out))
        return session_refuse(out->status, e);
    /* Before anything stops, so that a refusal leaves the session as it was. */
    if (admission_check_store(service, project, e) < 0)
        return err_code(e);

    int result = !visit.live ? kept_disk_save(service, out, capture, snapshot, e)
                 : request->keep_running
                     ? live_snapshot(visit.live, capture, snapshot, e)
                     : live_stop(visit.live, STOP_SNAPSHOT, &capture, snapshot, e);
    return result < 0 ? result : session_find(service, project, id, out, e);
}

/* Opens a transaction in which the row is current and running. */
static int begin_change(struct service *service, struct transaction *transaction,
                        struct session_row *row, struct err *e)
{
    if (transaction_begin(transaction, service->db, e) < 0 ||
        session_find(service, row->project_id, row->id, row, e) < 0)
        return err_code(e);
    return row->status == STATUS_RUNNING ? 0 : session_refuse(row->status, e);
}

int session_extend(struct service *service, const char *project, const char *id, int64_t duration,
                   struct session_row *out, struct err *e)
{
    AUTO(visit_end) struct visit visit = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    /* It passes the gate only if it must: a long snapshot should not make it miss the deadline. */
    if (session_find(service, project, id, out, e) < 0 ||
        (session_hold(service, project, id, &visit.live, e) < 0 &&
         visit_running(service, project, id, &visit, out, e) < 0) ||
        begin_change(service, &transaction, out, e) < 0)
        return err_code(e);
    if (duration > MAX_SESSION_TIMEOUT - out->timeout)
        return err_refuse(e, -EINVAL, "sandbox_timeout_invalid",
                          "a session may last 24 hours, so this one can have %" PRId64 " ms more",
                          MAX_SESSION_TIMEOUT - out->timeout);
    if (!halt_postpone(visit.live, duration))
        return session_refuse(STATUS_STOPPING, e);
    out->timeout += duration;
    if (session_save(service, out, e) < 0 || transaction_commit(&transaction, e) < 0) {
        halt_postpone(visit.live, -duration);
        return err_code(e);
    }
    return 0;
}

static int record_policy(struct service *service, struct session_row *session, json_t *policy,
                         struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    if (begin_change(service, &transaction, session, e) < 0 ||
        row_get(service->db, &sandbox_table, session->sandbox_id, &sandbox, e) < 0)
        return err_code(e);
    json_decref(session->network_policy);
    session->network_policy = json_incref(policy);
    if (json_object_set(sandbox.settings, "networkPolicy", policy) < 0)
        return err_no_memory(e);
    if (row_update(service->db, &sandbox_table, &sandbox, e) < 0 ||
        session_save(service, session, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int session_set_network(struct service *service, const char *project, const char *id,
                        const json_t *request, struct session_row *out, struct err *e)
{
    AUTO(visit_end) struct visit visit = {0};
    AUTO_JSON json_t *policy = NULL;
    bool has_network = runtime_traits(service->runtime)->network;
    if (visit_running(service, project, id, &visit, out, e) < 0 ||
        settings_parse_policy(request, has_network, &policy, e) < 0 ||
        record_policy(service, out, policy, e) < 0)
        return err_code(e);
    /* A guest must not run on under a policy other than the one that its row shows. */
    if (has_network && machine_set_network(visit.live->machine, policy, e) < 0) {
        halt_request(visit.live, STOP_ERROR, clock_steady_ms());
        return err_wrap(e, "the session is stopped, because its new policy could not be applied");
    }
    return 0;
}
