/* Existing sandboxes: get, resume, update and delete. */
#include "sandbox/sandboxes.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "catalog/snapshots.h"
#include "project/activity.h"
#include "sandbox/due_stop.h"
#include "sandbox/exclusive.h"
#include "sandbox/halt.h"
#include "sandbox/policy_secrets.h"
#include "sandbox/recovery.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/scoped.h"
#include "sandbox/session_drives.h"
#include "sandbox/sessions.h"
#include "sandbox/spec.h"
#include "sandbox/start.h"
#include "sandbox/stop.h"
#include "sandbox/unsaved_disk.h"

#define OTHER_HOST_TIMEOUT MINUTE_MS
enum { OTHER_HOST_POLL_MS = 50 };

void sandbox_view_clear(struct sandbox_view *view)
{
    sandbox_row_clear(&view->sandbox);
    session_row_clear(&view->session);
}

bool sandbox_is_expired(const struct sandbox_row *sandbox)
{
    return sandbox->delete_at && sandbox->delete_at <= clock_earliest_ms();
}

static int load_session(struct service *service, struct sandbox_view *view, struct err *e)
{
    return session_find(service, view->sandbox.project_id, view->sandbox.session_id, &view->session,
                        e);
}

int sandbox_get(struct service *service, const char *project, const char *name,
                struct sandbox_view *out, struct err *e)
{
    if (scope_find_sandbox(service, project, out->scope, name, &out->sandbox, e) < 0)
        return err_code(e);
    return load_session(service, out, e);
}

int sandbox_view_refresh(struct service *service, struct sandbox_view *view, struct err *e)
{
    if (sandbox_reload(service, &view->sandbox, e) < 0)
        return err_code(e);
    return load_session(service, view, e);
}

/* Takes the sandbox's lock, and brings the view and its session's row up to date. */
static int lock_and_refresh(struct service *service, struct sandbox_lock *lock,
                            struct sandbox_view *view, struct err *e)
{
    if (sandbox_lock(lock, service, view->sandbox.id, e) < 0 ||
        sandbox_view_refresh(service, view, e) < 0)
        return err_code(e);
    int mended = recovery_mend_session(service, &view->session, e);
    return mended <= 0 ? mended : sandbox_view_refresh(service, view, e);
}

/* A guest's end stops nothing by itself, but the tenant has now asked for a session that works. */
static void halt_if_guest_is_gone(struct service *service, const struct sandbox_view *view)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, view->session.id);
    if (!live || live->exclusive || live->halt_reason || !guest_is_gone(live->guest))
        return;
    log_warning("session %s is stopped for a resume, because its agent is gone", live->id);
    /* A guest must not be able to have its sandbox deleted, so an ephemeral one keeps its files. */
    halt_request(live, view->sandbox.settings.ephemeral ? STOP_PAUSED : STOP_ERROR,
                 clock_steady_ms());
}

static int start_next_session(struct service *service, struct start start,
                              struct sandbox_view *view, struct err *e)
{
    const struct session_row *last = &view->session;
    int result = session_start(service, &view->sandbox, &start, e);
    view->admitted |= start.admitted;
    if (result < 0)
        return result;
    view->resumed = true;
    view->files_discarded = !view->sandbox.settings.persistent && !start.inherits_disk &&
                            !text_equal(last->stop_reason, STOP_SNAPSHOT) &&
                            !text_equal(last->stop_reason, STOP_PAUSED);
    if (text_equal(last->stop_reason, STOP_HOST_LOST))
        TEXT_COPY(view->lost_session, last->id);
    return sandbox_view_refresh(service, view, e);
}

static int resume_once(struct service *service, const char *project, const char *name,
                       struct start start, struct sandbox_view *view, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    if (scope_find_sandbox(service, project, view->scope, name, &view->sandbox, e) < 0 ||
        lock_and_refresh(service, &lock, view, e) < 0)
        return err_code(e);
    if (!start.by_visit)
        halt_if_guest_is_gone(service, view);
    if (stop_if_halting(service, view->session.id) && sandbox_view_refresh(service, view, e) < 0)
        return err_code(e);
    if (view->session.status == STATUS_RUNNING)
        return 0;
    if (sandbox_is_expired(&view->sandbox))
        return err_not_found(e, "sandbox %s has expired, and is being deleted", name);
    if (view->sandbox.settings.auto_resume == TOGGLE_OFF)
        return err_refuse(e, -EEXIST, REFUSED_RESUME_DISABLED,
                          "sandbox %s has stopped (%s), and its `auto_resume` is false", name,
                          view->session.stop_reason);
    /* The tenant wants another snapshot next, but the unsaved work is still theirs. */
    if (view->sandbox.snapshot_chosen &&
        unsaved_disk_save_any(service, &view->session, &view->admitted, e) < 0)
        return err_code(e);
    return start_next_session(service, start, view, e);
}

static int resume(struct service *service, const char *project, const char *name,
                  struct start start, struct sandbox_view *out, struct err *e)
{
    int64_t deadline = clock_steady_ms() + OTHER_HOST_TIMEOUT;
    int result;
    while ((result = resume_once(service, project, name, start, out, e)) == -EALREADY) {
        if (clock_steady_ms() > deadline)
            return err_moved(e);
        clock_sleep_ms(OTHER_HOST_POLL_MS);
    }
    return result;
}

int sandbox_resume(struct service *service, const char *project, const char *name, bool from_disk,
                   struct sandbox_view *out, struct err *e)
{
    return resume(service, project, name, (struct start){.from_disk = from_disk}, out, e);
}

int sandbox_wake(struct service *service, const char *project, const char *name,
                 struct sandbox_view *out, struct err *e)
{
    return resume(service, project, name, (struct start){.by_visit = true}, out, e);
}

static int block_waking(struct service *service, struct sandbox_view *view, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, view->sandbox.project_id, e) < 0 ||
        sandbox_view_refresh(service, view, e) < 0)
        return err_code(e);
    if (!view->session.ended_at && !text_equal(view->session.node_id, service->node))
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT, "sandbox %s runs on host %s; stop it there",
                          view->sandbox.name, view->session.node_id);
    view->sandbox.wake_blocked = true;
    if (row_update(service->db, &sandbox_table, &view->sandbox, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int sandbox_stop_for_operator(struct service *service, const char *project, const char *name,
                              struct sandbox_view *out, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (sandbox_get(service, project, name, out, e) < 0)
        return err_code(e);
    halt_start_in_progress(service, &out->session, STOP_OPERATOR);
    if (lock_and_refresh(service, &lock, out, e) < 0 || block_waking(service, out, e) < 0)
        return err_code(e);
    out->admitted = true;
    AUTO(session_release_drop) struct live_session *live = live_hold(service, out->session.id);
    if (live && text_equal(live->project, project) &&
        live_stop_as_set(live, live->halt_reason ? live->halt_reason : STOP_OPERATOR, &snapshot,
                         e) < 0)
        return err_code(e);
    return sandbox_view_refresh(service, out, e);
}

int sandbox_update(struct service *service, const char *project, const char *name,
                   const struct settings_patch *patch, const char *chosen, struct sandbox_view *out,
                   struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct sandbox_row *sandbox = &out->sandbox;
    if (scope_find_sandbox(service, project, out->scope, name, sandbox, e) < 0 ||
        scope_check_patch(out->scope, patch, e) < 0 ||
        (chosen && scope_check_snapshot(service, project, out->scope, chosen, e) < 0) ||
        lock_and_refresh(service, &lock, out, e) < 0 ||
        transaction_begin(&transaction, service->db, project, e) < 0 ||
        sandbox_reload(service, sandbox, e) < 0 ||
        settings_apply(&sandbox->settings, patch, runtime_traits(service->runtime)->network,
                       &sandbox->settings, e) < 0)
        return err_code(e);
    if (sandbox->settings.exclusive)
        return err_exclusive(e);
    if (mounts_check_drives(service, project, &patch->values.mounts, e) < 0 ||
        (patch->sets[SETTING_NETWORK] &&
         policy_seal(service, project, &sandbox->settings.network_policy, e) < 0))
        return err_code(e);
    sandbox->updated_at = clock_wall_ms();
    if (patch->sets[SETTING_STOPPED_LIFETIME] && !sandbox_is_expired(sandbox) &&
        sandbox->status == STATUS_STOPPED && out->session.ended_at)
        sandbox->delete_at = sandbox_deletion_time(sandbox, &out->session);

    if (chosen) {
        if (snapshot_use(&transaction, service, project, chosen, &snapshot, e) < 0)
            return err_code(e);
        TEXT_COPY(sandbox->snapshot_id, snapshot.id);
        sandbox->snapshot_chosen = true;
    }
    if (sandbox_save(&transaction, sandbox, e) < 0 || transaction_commit(&transaction, e) < 0)
        return err_code(e);

    AUTO(session_release_drop) struct live_session *live = live_hold(service, out->session.id);
    if (live)
        live->persistent = sandbox->settings.persistent;
    return 0;
}

static int erase_if_ended(struct service *service, struct sandbox_view *view, bool only_if_expired,
                          struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, view->sandbox.project_id, e) < 0 ||
        sandbox_view_refresh(service, view, e) < 0)
        return err_code(e);
    if (!view->session.ended_at || (only_if_expired && !sandbox_is_expired(&view->sandbox)))
        return err_moved(e);
    /* A drive's unsaved disk stays, since its work is the drive's. */
    struct disk_row root;
    if (disk_find(service->db, view->session.id, &root, e) < 0 ||
        (*root.id && disk_drop(&transaction, root.id, e) < 0) ||
        snapshot_prolong_temporary(service->db, view->sandbox.snapshot_id, e) < 0 ||
        sandbox_erase(&transaction, &view->sandbox, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    overlays_remove(service, root.id);
    return 0;
}

/* A start holds the lock for as long as its guest takes, so a delete ends that from outside. */
static bool interrupt_start(struct service *service, const struct session_row *session)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session->id);
    if (!live || !text_equal(live->project, session->project_id))
        return false;
    /* Nothing that the guest could save is kept, unless it is on a drive. */
    bool keeps_work = live->written_drives && session->status != STATUS_PENDING;
    if (!keeps_work)
        live->stop_grace = 0;
    if (session->status != STATUS_PENDING && !live->getting_ready)
        return false;
    if (keeps_work)
        halt_in_good_order(live, STOP_REQUESTED);
    else
        halt_request(live, STOP_REQUESTED, clock_steady_ms());
    return true;
}

int sandbox_delete(struct service *service, const char *project, const char *name,
                   bool with_unused_snapshots, struct sandbox_view *out, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    if (sandbox_get(service, project, name, out, e) < 0)
        return err_code(e);
    bool interrupted = interrupt_start(service, &out->session);
    /* A create that fails removes its sandbox, which is what was asked for here. */
    if (lock_and_refresh(service, &lock, out, e) < 0)
        return interrupted && e->code == -ENOENT ? 0 : err_code(e);
    AUTO(session_release_drop) struct live_session *live = live_hold(service, out->session.id);
    if (live && text_equal(live->project, project) &&
        live_stop(live, live->halt_reason ? live->halt_reason : STOP_REQUESTED, NULL, NULL, e) < 0)
        return err_code(e);
    if (erase_if_ended(service, out, false, e) < 0)
        return err_code(e);
    if (!with_unused_snapshots)
        return 0;
    return snapshots_delete_where(service, "sandbox_id = $1 AND " SNAPSHOT_IS_UNUSED,
                                  DB_STR(out->sandbox.id), e);
}

/* A snapshot that the tenant asked for has a lifetime of its own. */
static int delete_own_snapshots(struct service *service, const char *sandbox_id, struct err *e)
{
    return snapshots_delete_where(service,
                                  "sandbox_id = $1 AND method <> 'manual' AND " SNAPSHOT_IS_UNUSED,
                                  DB_STR(sandbox_id), e);
}

int sandbox_discard(struct service *service, const char *project, const char *name, struct err *e)
{
    AUTO(sandbox_view_clear) struct sandbox_view view = {0};
    if (sandbox_delete(service, project, name, false, &view, e) < 0)
        return err_code(e);
    return delete_own_snapshots(service, view.sandbox.id, e);
}

/* A refusal means that a request or another host has got there first. */
static int delete_expired(struct service *service, const struct sandbox_row *row, struct err *e)
{
    AUTO(sandbox_view_clear) struct sandbox_view view = {0};
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    TEXT_COPY(view.sandbox.id, row->id);
    TEXT_COPY(view.sandbox.project_id, row->project_id);
    if (!sandbox_try_lock(&lock, service, row->id))
        return 0;
    if (erase_if_ended(service, &view, true, e) < 0)
        return e->reason ? 0 : err_code(e);
    activity_note(service, row->project_id, ACTOR_HOST, "sandbox.delete", row->name);
    return delete_own_snapshots(service, row->id, e);
}

int sandboxes_delete_expired(struct service *service, struct err *e)
{
    enum { BATCH = 100 };
    AUTO_ROWS struct rows due = {0};
    if (rows_select(service->db, &sandbox_table,
                    "WHERE delete_at > 0 AND delete_at <= $1 ORDER BY delete_at LIMIT $2",
                    DB_ARGS(DB_INT(clock_earliest_ms()), DB_INT(BATCH)), &due, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < due.count && !service_is_closing(service); i++) {
        if (delete_expired(service, rows_at(&due, i), e) < 0)
            return err_code(e);
    }
    return 0;
}
