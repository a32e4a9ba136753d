#include "sandbox/stop.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "project/activity.h"
#include "sandbox/admission.h"
#include "sandbox/halt.h"
#include "sandbox/sessions.h"
#include "sandbox/unsaved_disk.h"
#include "sandbox/usage.h"

/*
 * Fixes the snapshot's content. Only a freeze by the host itself is recorded as one: a VM's agent
 * is asked beforehand, and what it says changes nothing here.
 */
static int cut(struct live_session *live, struct capture *capture, struct err *e)
{
    live->fork_reusable_until = 0;
    if (runtime_traits(live->service->runtime)->host_freezes_disks) {
        capture->frozen = machine_freeze(live->machine, e) == 0;
        if (!capture->frozen)
            log_warning("session %s is snapshotted without a freeze: %s", live->id, e->text);
    }
    pause_point("snapshot-before-cut");
    bool must_thaw = capture->frozen;
    int result = working_disk_cut(&live->disk, capture, e);
    if (must_thaw)
        machine_thaw(live->machine);
    return result;
}

int live_snapshot(struct live_session *live, struct capture capture, struct snapshot_row *out,
                  struct err *e)
{
    struct service *service = live->service;
    const struct runtime_traits *traits = runtime_traits(service->runtime);
    AUTO(session_row_clear) struct session_row session = {0};
    if (admission_check_store(service, live->project, e) < 0 ||
        session_find(service, live->project, live->id, &session, e) < 0)
        return err_code(e);
    if (live->disk.in_doubt)
        return session_refuse(STATUS_STOPPING, e);
    disk_expect_cut(live->disk.server);
    if (!traits->host_freezes_disks)
        guest_flush(live->guest, traits->timeout_ms);
    /* The limit is lifted only after the flush, so that a guest cannot prolong that by stalling. */
    machine_boost_disks(live->machine, true);
    bool failed = cut(live, &capture, e) < 0 ||
                  working_disk_commit(service, &live->disk, &capture, out, e) < 0;
    machine_boost_disks(live->machine, false);
    if (failed)
        return snapshot_report_failure(service, &session, capture.method, e);
    return 0;
}

static int record_stopping(struct live_session *live, enum status status, const char *reason,
                           struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, live->service->db, e) < 0 ||
        session_find(live->service, live->project, live->id, session, e) < 0)
        return err_code(e);
    TEXT_COPY(session->stop_reason, reason);
    session->requested_stop_at = clock_steady_ms() + live->wall_offset;
    if (session_move(&transaction, session, status, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int record_stopped(struct live_session *live, const struct final_usage *usage,
                          bool keeps_disk, struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows dropped = {0};
    if (transaction_begin(&transaction, live->service->db, e) < 0 ||
        session_find(live->service, live->project, live->id, session, e) < 0)
        return err_code(e);
    usage_fill_row(usage, session);
    if ((keeps_disk ? disks_leave_unsaved(&transaction, live->service, live->id, e)
                    : disks_drop(&transaction, live->id, &dropped, e)) < 0 ||
        session_move(&transaction, session, STATUS_STOPPED, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    disks_remove_overlays(live->service, &dropped);
    return 0;
}

static void halt(struct live_session *live, bool for_snapshot)
{
    if (for_snapshot)
        disk_expect_cut(live->disk.server);
    halt_guest(live, for_snapshot);
    machine_halt(live->machine);
}

static int save_halted(struct live_session *live, struct capture capture, struct snapshot_row *out,
                       struct err *e)
{
    if (admission_check_store(live->service, live->project, e) < 0 || cut(live, &capture, e) < 0)
        return err_code(e);
    return working_disk_commit(live->service, &live->disk, &capture, out, e);
}

int live_stop(struct live_session *live, const char *reason, const struct capture *capture,
              struct snapshot_row *out, struct err *e)
{
    struct service *service = live->service;
    AUTO(session_row_clear) struct session_row session = {0};
    bool asked_for = capture && capture->method == METHOD_MANUAL;
    enum status status = asked_for ? STATUS_SNAPSHOTTING : STATUS_STOPPING;
    live_set_status(live, status);
    int recorded = record_stopping(live, status, reason, &session, e);

    bool server_usable = !working_disk_has_failed(&live->disk);
    if (!capture && recorded == 0)
        working_disk_abandon(&live->disk);
    halt(live, capture && server_usable);

    struct err failure;
    bool saved = recorded == 0 && capture && server_usable &&
                 save_halted(live, *capture, out, &failure) == 0;
    struct final_usage usage = usage_measure_final(live);
    live_remove(live);
    /* The overlays stay; recovery puts the row right, or finds that it is no longer ours. */
    if (recorded < 0)
        return err_wrap(e, "stopping session %s", live->id);
    int result = record_stopped(live, &usage, capture && !saved, &session, e);
    log_info("session %s has stopped (%s)", live->id, reason);
    if (result < 0 && saved)
        log_error("recording the end of session %s: %s", live->id, e->text);
    if (saved || !capture || result < 0)
        return saved ? 0 : result;
    if (!server_usable)
        return unsaved_disk_save(service, &session, *capture, out, e);
    *e = failure;
    return snapshot_report_failure(service, &session, capture->method, e);
}

int live_stop_as_set(struct live_session *live, const char *reason, struct snapshot_row *out,
                     struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    const struct capture automatic = CAPTURE_BY(METHOD_AUTOMATIC);
    /* If the row cannot be read, err on the side of keeping the work. */
    bool keeps = row_get(live->service->db, &sandbox_table, live->sandbox_id, &sandbox, e) < 0 ||
                 sandbox.settings.persistent;
    return live_stop(live, reason, keeps ? &automatic : NULL, out, e);
}

bool stop_if_halting(struct service *service, const char *session_id)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session_id);
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct err e;
    if (!live || !live->halt_reason || !live_is_running(live))
        return false;
    activity_note(service, live->project, ACTOR_HOST, "session.stop", live->id);
    if (live_stop_as_set(live, live->halt_reason, &snapshot, &e) < 0)
        session_log_failure(live->id, &e);
    return true;
}
