/* The records' side of a start: admit it, have it booted, then say that it runs or has failed. */
#include "sandbox/start.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "catalog/disk_quota.h"
#include "catalog/disks.h"
#include "catalog/snapshots.h"
#include "cluster/nodes.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/quota.h"
#include "sandbox/admission.h"
#include "sandbox/boot.h"
#include "sandbox/halt.h"
#include "sandbox/machine_disks.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/session_drives.h"
#include "sandbox/sessions.h"
#include "sandbox/spec.h"
#include "sandbox/stop.h"
#include "sandbox/takeover.h"
#include "sandbox/usage.h"
#include "sandbox/wake_rules.h"

#define FETCH_TIMEOUT (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */

static void draft_session(struct service *service, const struct sandbox_row *sandbox,
                          struct session_row *out)
{
    *out = (struct session_row){
        .status = STATUS_PENDING,
        .vcpus = sandbox->settings.vcpus,
        .memory_mb = sandbox->settings.memory_mb,
        .timeout = sandbox->settings.timeout,
        .has_logs = true,
    };
    if (runtime_traits(service->runtime)->network)
        network_policy_copy(&out->network_policy, &sandbox->settings.network_policy);
    id_mint(out->id, ID_SESSION);
    TEXT_COPY(out->project_id, sandbox->project_id);
    TEXT_COPY(out->sandbox_id, sandbox->id);
    TEXT_COPY(out->sandbox_name, sandbox->name);
    TEXT_COPY(out->cwd, sandbox->cwd);
    TEXT_COPY(out->node_id, service->node);
    TEXT_COPY(out->image_id, sandbox->image_id);
    out->created_at = out->updated_at = clock_wall_ms();
}

static int take_new_disk(struct transaction *transaction, struct service *service,
                         const struct project_row *project, struct sandbox_row *sandbox,
                         struct session_row *session, struct disk_row *disk, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    int64_t overlay_bytes;
    disk_draft(disk, session, DISK_ROOT);
    TEXT_COPY(disk->parent_id, sandbox->snapshot_id);
    if (disk_quota_measure_overlays(service, project->id, &overlay_bytes, e) < 0 ||
        quota_check(project, QUOTA_OVERLAY, overlay_bytes + 1, e) < 0)
        return err_code(e);
    if (!*sandbox->snapshot_id)
        return 0;
    if (snapshot_use(transaction, service, project->id, sandbox->snapshot_id, &snapshot, e) < 0) {
        /* Long-deleted rows are purged; to a client that is the same loss. */
        if (e->code == -ENOENT)
            return err_refuse(e, -ESTALE, REFUSED_SNAPSHOT_GONE, "snapshot %s no longer exists",
                              sandbox->snapshot_id);
        return err_code(e);
    }
    TEXT_COPY(session->image_id, snapshot.image_id);
    if (*snapshot.memory_checksum)
        TEXT_COPY(disk->memory_id, snapshot.id);
    if (sandbox->snapshot_chosen)
        TEXT_COPY(sandbox->project_image_id, snapshot.project_image_id);
    return 0;
}

/* An unsaved disk has work that is in no snapshot yet, so the session carries on with it. */
static int hold_disk(struct transaction *transaction, struct service *service,
                     const struct session_row *session, size_t role, struct disk_row *disk,
                     struct err *e)
{
    bool is_new = !disk->unsaved;
    bool guest_writes = runtime_traits(service->runtime)->guest_writes_disks;
    if (disk->guest_written && !guest_writes)
        return refuse_guest_written(
            role == DISK_ROOT ? "the sandbox's recovered disk" : "a drive's recovered disk", e);
    TEXT_COPY(disk->session_id, session->id);
    disk->role = (enum disk_role)role;
    disk->guest_written = guest_writes;
    disk->unsaved = false;
    disk->overlay_bytes = 0;
    disk_renew_tag(disk);
    return (is_new ? row_insert : row_update)(transaction->db, &disk_table, disk, e);
}

static int hold_disks(struct transaction *transaction, struct service *service,
                      const struct mount_list *mounts, const struct session_row *session,
                      struct disk_row *disks, struct err *e)
{
    for (size_t role = 0; role < DISK_MOUNT + mounts->count; role++) {
        if ((role != DISK_ROOT &&
             session_drive_take(transaction, service, session, &mounts->at[role - DISK_MOUNT], role,
                                &disks[role], e) < 0) ||
            hold_disk(transaction, service, session, role, &disks[role], e) < 0)
            return err_code(e);
    }
    return 0;
}

static int insert_rows(struct transaction *transaction, struct sandbox_row *sandbox,
                       struct session_row *session, const struct disk_row *root, struct err *e)
{
    TEXT_COPY(session->source_snapshot, root->parent_id);
    TEXT_COPY(sandbox->session_id, session->id);
    TEXT_COPY(sandbox->image_id, session->image_id);
    sandbox->snapshot_chosen = sandbox->wake_blocked = false;
    sandbox->delete_at = 0;
    if (row_insert(transaction->db, &session_table, session, e) < 0)
        return err_code(e);
    return row_update(transaction->db, &sandbox_table, sandbox, e);
}

static int admit(struct service *service, struct sandbox_row *sandbox, struct start *start,
                 struct session_row *session, struct disk_row *disks, struct err *e)
{
    AUTO(admission_end) struct admission admission = {0}; /* ends after the transaction */
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    struct disk_row *root = &disks[DISK_ROOT];
    if (transaction_begin(&transaction, service->db, sandbox->project_id, e) < 0 ||
        project_find(service, sandbox->project_id, &project, e) < 0 ||
        (start->creates_sandbox ? sandbox_insert(&transaction, &project, sandbox, e)
                                : sandbox_reload(service, sandbox, e)) < 0 ||
        (!start->creates_sandbox && disk_find(service->db, sandbox->session_id, root, e) < 0))
        return err_code(e);
    start->inherits_disk = *root->id != '\0';
    if (start->inherits_disk && (!root->unsaved || !text_equal(root->node_id, service->node)))
        return err_set(e, -EALREADY, "session %s still holds the disk", root->session_id);

    draft_session(service, sandbox, session);
    if ((start->by_visit && wake_check_allowed(service, sandbox, e) < 0) ||
        node_check_open(service, e) < 0 ||
        (!start->inherits_disk &&
         take_new_disk(&transaction, service, &project, sandbox, session, root, e) < 0) ||
        hold_disks(&transaction, service, &sandbox->settings.mounts, session, disks, e) < 0 ||
        admission_begin(&admission, service, &project, session->vcpus, session->memory_mb, e) < 0 ||
        insert_rows(&transaction, sandbox, session, root, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static disk_set inherited_among(const struct disk_row disks[static SESSION_MAX_DISKS])
{
    disk_set inherited = 0;
    for (size_t i = 0; i < SESSION_MAX_DISKS; i++)
        inherited |= *disks[i].id && disk_is_inherited(&disks[i]) ? DISK_BIT(i) : 0;
    return inherited;
}

static int record_running(struct service *service, struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(session_row_clear) struct session_row stored = {0};
    if (transaction_begin(&transaction, service->db, session->project_id, e) < 0 ||
        session_find(service, session->project_id, session->id, &stored, e) < 0)
        return err_code(e);
    /* Another host may have ended it, having taken this one for lost. */
    session->status = stored.status;
    const struct usage_sample noted = usage_of_row(&stored);
    usage_put_in_row(&noted, session);
    if (session_move(&transaction, session, STATUS_RUNNING, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

/* A new sandbox that fails to start is erased, but the session's row stays, with what it used. */
static int record_failure(struct service *service, const struct sandbox_row *sandbox,
                          const struct start *start, const struct final_usage *usage, disk_set kept,
                          struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows released = {0};
    char cwd[CWD_SIZE];
    TEXT_COPY(cwd, session->cwd);
    if (transaction_begin(&transaction, service->db, session->project_id, e) < 0 ||
        session_find(service, session->project_id, session->id, session, e) < 0)
        return err_code(e);
    TEXT_COPY(session->cwd, cwd);
    TEXT_COPY(session->stop_reason, STOP_ERROR);
    usage_fill_row(usage, session);
    if (disks_release(&transaction, service, session->id, kept, &released, e) < 0 ||
        session_move(&transaction, session, STATUS_FAILED, e) < 0 ||
        (start->creates_sandbox && sandbox_erase(&transaction, sandbox, e) < 0) ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    disks_remove_overlays(service, &released);
    return 0;
}

static int bring_up(struct live_session *live, const struct sandbox_row *sandbox,
                    const struct start *start, struct session_row *session,
                    const struct disk_row *disks, struct err *e)
{
    struct service *service = live->service;
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    if ((*sandbox->project_image_id &&
         row_get(service->db, &project_image_table, sandbox->project_image_id, &own, e) < 0) ||
        boot_session(live, session, disks, &sandbox->settings,
                     start->image_config ? start->image_config : own.config, start->from_disk,
                     e) < 0 ||
        (start->fetch && guest_fetch(live->guest, start->fetch, FETCH_TIMEOUT, e) < 0))
        return err_code(e);
    if (!start->creates_sandbox)
        pause_point("resume-before-commit");
    int64_t started_at = clock_steady_ms();
    session->started_at = started_at + live->wall_offset;
    live->getting_ready =
        !session->processes_restored && (sandbox->settings.start || sandbox->settings.ready);
    live->exclusive = sandbox->settings.exclusive;
    live->persistent = sandbox->settings.persistent;
    live->pauses_on_timeout = sandbox->settings.pauses_on_timeout;
    machine_end_unattended_at(live->machine, started_at + session->timeout);
    if ((!live->getting_ready && takeover_prepare(live, e) < 0) ||
        record_running(service, session, e) < 0)
        return err_code(e);
    live->stop_grace = sandbox->settings.stop_grace;
    live_set_running(live, started_at, session->timeout);
    return 0;
}

/* If the host interrupted the start, that is the cause, and not the guest's silence after it. */
static void explain_halt(const struct live_session *live, struct err *e)
{
    if (text_equal(live->halt_reason, STOP_SHUTDOWN))
        err_describe(e, -EAGAIN, REFUSED_UNAVAILABLE, "this host is shutting down");
    else if (text_equal(live->halt_reason, STOP_REQUESTED))
        err_describe(e, -ENOENT, REFUSED_NOT_FOUND, "the sandbox was deleted while it started");
}

static struct final_usage take_down(struct live_session *live)
{
    halt_guest(live, false);
    for (size_t i = 0; i < live->disk_count; i++)
        working_disk_abandon(&live->disks[i]);
    if (live->machine)
        machine_halt(live->machine);
    struct final_usage usage = usage_measure_final(live);
    live_remove(live);
    return usage;
}

/* The wait counts from the session's start, so that it ends before the session's timeout does. */
static int get_ready(struct live_session *live, const struct sandbox_row *sandbox, int64_t began_at,
                     struct err *e)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    const struct startup_spec spec = {settings->start, settings->ready,
                                      settings_ready_timeout(settings), began_at};
    if (guest_start_up(live->guest, &spec, e) == 0 && takeover_prepare(live, e) == 0) {
        live->getting_ready = false;
        return 0;
    }
    /* Whoever asked for a halt finishes that stop, as they would have without this failure. */
    if (live->halt_reason)
        return err_refuse(e, -EINVAL, REFUSED_START_FAILED,
                          "sandbox %s was stopped (%s) before it got ready", sandbox->name,
                          live->halt_reason);
    struct err later;
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    activity_note(live->service, live->project, ACTOR_HOST, "session.stop", live->id);
    if (live_stop_as_set(live, STOP_START_FAILED, &snapshot, &later) < 0)
        session_log_failure(live->id, &later);
    return err_wrap(e, "sandbox %.60s is stopped", sandbox->name);
}

int session_start(struct service *service, struct sandbox_row *sandbox, struct start *start,
                  struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    AUTO(session_release_drop) struct live_session *live = NULL;
    struct disk_row disks[SESSION_MAX_DISKS] = {0};
    int64_t started_at = clock_steady_ms();
    if (admit(service, sandbox, start, &session, disks, e) < 0)
        return err_code(e);
    start->admitted = true;
    if (live_add(service, &session, &live, e) == 0 &&
        bring_up(live, sandbox, start, &session, disks, e) == 0) {
        log_info("session %s of sandbox %s runs, for project %s", session.id, sandbox->name,
                 session.project_id);
        histogram_add_since(&service->meters.starts, started_at);
        int64_t began_at = session.started_at - live->wall_offset;
        return live->getting_ready ? get_ready(live, sandbox, began_at, e) : 0;
    }
    service->meters.failed_starts++;

    struct err later;
    struct final_usage usage = {0};
    if (live) {
        explain_halt(live, e);
        usage = take_down(live);
    }
    if (record_failure(service, sandbox, start, &usage, inherited_among(disks), &session, &later) <
        0)
        log_error("recording that session %s failed: %s", session.id, later.text);
    return err_code(e);
}
