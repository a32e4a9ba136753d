#include "sandbox/stop.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "sandbox/admission.h"
#include "sandbox/halt.h"
#include "sandbox/saving.h"
#include "sandbox/session_network.h"
#include "sandbox/sessions.h"
#include "sandbox/unsaved_disk.h"
#include "sandbox/usage.h"

/* The root is left out once a drive has failed, since the caller is then told to try again. */
static void save_running(struct saving *saving, struct snapshot_row *out)
{
    struct live_session *live = saving->live;
    const struct runtime_traits *traits = runtime_traits(live->service->runtime);
    saving_expect_cut(saving);
    if (!traits->host_freezes_disks)
        guest_flush(live->guest, traits->timeout_ms);
    /* The limit is lifted only after the flush, so that a guest cannot prolong that by stalling. */
    machine_boost_disks(live->machine, true);
    saving_cut(saving);
    saving_commit_drives(saving);
    if (!saving->drive_failure.code)
        saving_commit_root(saving, out);
    machine_boost_disks(live->machine, false);
}

static int snapshot_running(struct live_session *live, const struct capture *capture,
                            struct snapshot_row *out, struct err *e)
{
    struct service *service = live->service;
    AUTO(session_row_clear) struct session_row session = {0};
    struct saving saving;
    if (admission_check_store(service, live->project, e) < 0 ||
        session_find(service, live->project, live->id, &session, e) < 0)
        return err_code(e);
    saving_begin(&saving, live, capture);
    /* The watch is about to stop a session whose disk has failed. */
    if (saving.pending != saving.wanted)
        return session_refuse(STATUS_STOPPING, e);
    save_running(&saving, out);
    if (capture && saving.root_failure.code) {
        *e = saving.root_failure;
        return snapshot_report_failure(service, &session, capture->method, e);
    }
    *e = saving.drive_failure;
    return e->code;
}

int live_snapshot(struct live_session *live, struct capture capture, struct snapshot_row *out,
                  struct err *e)
{
    return snapshot_running(live, &capture, out, e);
}

int live_save_drives(struct live_session *live, struct err *e)
{
    return snapshot_running(live, NULL, NULL, e);
}

static int record_stopping(struct live_session *live, enum status status, const char *reason,
                           struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, live->service->db, live->project, e) < 0 ||
        session_find(live->service, live->project, live->id, session, e) < 0)
        return err_code(e);
    TEXT_COPY(session->stop_reason, reason);
    session->requested_stop_at = clock_steady_ms() + live->wall_offset;
    if (session_move(&transaction, session, status, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int record_stopped(struct live_session *live, const struct final_usage *usage, disk_set kept,
                          struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows released = {0};
    if (transaction_begin(&transaction, live->service->db, live->project, e) < 0 ||
        session_find(live->service, live->project, live->id, session, e) < 0)
        return err_code(e);
    usage_fill_row(usage, session);
    if (disks_release(&transaction, live->service, live->id, kept, &released, e) < 0 ||
        session_move(&transaction, session, STATUS_STOPPED, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    disks_remove_overlays(live->service, &released);
    return 0;
}

static void halt(const struct saving *saving)
{
    saving_expect_cut(saving);
    halt_guest(saving->live, saving->pending != 0);
    machine_halt(saving->live->machine);
}

static void abandon_unwanted(const struct saving *saving)
{
    for (size_t i = 0; i < saving->live->disk_count; i++) {
        if (!(saving->wanted & DISK_BIT(i)))
            working_disk_abandon(&saving->live->disks[i]);
    }
}

/* Ends the machine and the session's row. What is wanted and not saved by then is left unsaved. */
static int end_session(struct saving *saving, const char *reason, enum status status,
                       struct session_row *session, struct snapshot_row *out, struct err *e)
{
    struct live_session *live = saving->live;
    int recorded = record_stopping(live, status, reason, session, e);
    if (recorded == 0)
        abandon_unwanted(saving);
    halt(saving);
    if (recorded == 0 && saving->pending) {
        saving_cut(saving);
        saving_commit_drives(saving);
        saving_commit_root(saving, out);
    }
    session_network_keep_log(live);
    struct final_usage usage = usage_measure_final(live);
    live_remove(live);
    /* The overlays stay; recovery puts the row right, or finds that it is no longer ours. */
    if (recorded < 0)
        return err_wrap(e, "stopping session %s", live->id);
    int result = record_stopped(live, &usage, saving->wanted & ~saving->saved, session, e);
    log_info("session %s has stopped (%s)", live->id, reason);
    return result;
}

/* Returns how it went for the root disk, and leaves a drive's failure in `saving`. */
static int stop(struct saving *saving, struct live_session *live, const char *reason,
                const struct capture *capture, struct snapshot_row *out, struct err *e)
{
    struct service *service = live->service;
    AUTO(session_row_clear) struct session_row session = {0};
    bool asked_for =
        capture && (capture->method == METHOD_MANUAL || text_equal(reason, STOP_PAUSED));
    enum status status = asked_for ? STATUS_SNAPSHOTTING : STATUS_STOPPING;
    live_set_status(live, status);
    saving_begin(saving, live, capture);
    int result = end_session(saving, reason, status, &session, out, e);
    bool saved = saving->saved & DISK_BIT(DISK_ROOT);
    if (result < 0 && saved)
        log_error("recording the end of session %s: %s", live->id, e->text);
    if (result < 0)
        return saved ? 0 : result;

    /* A disk that was left without a failure had lost its server, and now gets another. */
    if (live->written_drives & ~saving->saved && !saving->drive_failure.code &&
        unsaved_drives_save(service, &session, e) < 0)
        saving->drive_failure = *e;
    if (saved || !capture)
        return 0;
    if (!saving->root_failure.code)
        return unsaved_disk_save(service, &session, *capture, out, e);
    *e = saving->root_failure;
    return snapshot_report_failure(service, &session, capture->method, e);
}

int live_stop(struct live_session *live, const char *reason, const struct capture *capture,
              struct snapshot_row *out, struct err *e)
{
    struct saving saving;
    int result = stop(&saving, live, reason, capture, out, e);
    if (saving.drive_failure.code)
        session_log_failure(live->id, &saving.drive_failure);
    return result;
}

int live_stop_as_set(struct live_session *live, const char *reason, struct snapshot_row *out,
                     struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    const struct capture automatic = CAPTURE_BY(METHOD_AUTOMATIC);
    struct saving saving;
    /* If the row cannot be read, err on the side of keeping the work. */
    bool keeps = row_get(live->service->db, &sandbox_table, live->sandbox_id, &sandbox, e) < 0 ||
                 sandbox.settings.persistent || text_equal(reason, STOP_PAUSED);
    if (stop(&saving, live, reason, keeps ? &automatic : NULL, out, e) < 0)
        return err_code(e);
    *e = saving.drive_failure;
    return e->code;
}
