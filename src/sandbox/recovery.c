#include "sandbox/recovery.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "catalog/intent_marker.h"
#include "project/activity.h"
#include "sandbox/live.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/sessions.h"
#include "sandbox/snapshot_reader.h"
#include "sandbox/unsaved_disk.h"
#include "service/jobs.h"

/* Returns whether a disk of a session that ended without a stop holds work that is wanted. */
static bool is_worth_saving(const struct disk_row *disk, const struct session_row *session,
                            const struct sandbox_settings *settings)
{
    bool is_root = disk->role == DISK_ROOT;
    if (disk->read_only || (is_root && settings->exclusive))
        return false;
    if (session->status == STATUS_PENDING)
        return disk_is_inherited(disk);
    return !is_root || session->status == STATUS_SNAPSHOTTING || settings->persistent;
}

static int choose_kept(struct service *service, const struct session_row *session,
                       const struct sandbox_settings *settings, disk_set *kept, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    if (disks_of_session(service->db, session->id, &disks, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < disks.count; i++) {
        const struct disk_row *disk = rows_at(&disks, i);
        AUTO_FD int overlays_fd = dir_open(service->disks_fd, disk->id, e);
        if (overlays_fd < 0 && overlays_fd != -ENOENT)
            return overlays_fd;
        if (overlays_fd >= 0 && is_worth_saving(disk, session, settings))
            *kept |= DISK_BIT(disk->role);
    }
    return 0;
}

static int end_unseen(struct transaction *transaction, struct session_row *session,
                      const char *reason, struct err *e)
{
    TEXT_COPY(session->stop_reason, reason);
    if (session->ended_at)
        return session_save(transaction, session, e);
    return session_move(transaction, session,
                        session->status == STATUS_PENDING ? STATUS_FAILED : STATUS_STOPPED, e);
}

int recovery_mend_session(struct service *service, struct session_row *session, struct err *e)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session->id);
    if (live || session->ended_at || !text_equal(session->node_id, service->node))
        return 0;

    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    AUTO_ROWS struct rows released = {0};
    if (transaction_begin(&transaction, service->db, session->project_id, e) < 0 ||
        session_find(service, session->project_id, session->id, session, e) < 0 ||
        row_get(service->db, &sandbox_table, session->sandbox_id, &sandbox, e) < 0)
        return err_code(e);
    if (session->ended_at)
        return 1;
    disk_set kept = 0;
    if (choose_kept(service, session, &sandbox.settings, &kept, e) < 0)
        return err_code(e);
    AUTO_FD int logs_fd = session_log_dir_open(service, session->project_id, session->id, false, e);
    session->log_bytes = (int64_t)guest_measure_logs(logs_fd);
    /* A pause that had begun has its files, and any other reason would delete such a sandbox. */
    bool is_paused = sandbox.settings.ephemeral && text_equal(session->stop_reason, STOP_PAUSED);
    if (disks_release(&transaction, service, session->id, kept, &released, e) < 0 ||
        end_unseen(&transaction, session, is_paused ? STOP_PAUSED : STOP_ERROR, e) < 0 ||
        (sandbox.settings.exclusive && sandbox_erase(&transaction, &sandbox, e) < 0) ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    activity_note(service, session->project_id, ACTOR_HOST, "session.stop", session->id);
    log_warning("session %s ended without a stop%s", session->id, kept ? "; its disk is kept" : "");
    return 1;
}

static int recover_session(struct service *service, const struct disk_row *listed, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO(session_row_clear) struct session_row session = {0};
    bool had_root;
    if (session_find(service, listed->project_id, listed->session_id, &session, e) < 0)
        return err_code(e);
    if (!sandbox_try_lock(&lock, service, session.sandbox_id))
        return 0;
    if (session_find(service, session.project_id, session.id, &session, e) < 0 ||
        recovery_mend_session(service, &session, e) < 0)
        return err_code(e);
    if (!session.ended_at)
        return 0;
    /* A database restored from a backup may name overlays that the backup did not hold. */
    if (unsaved_disks_drop_lost(service, session.id, e) < 0)
        return err_code(e);
    if (unsaved_drives_save(service, &session, e) < 0)
        session_log_failure(session.id, e);
    return unsaved_disk_save_any(service, &session, &had_root, e);
}

static int note_name(void *names, int dir_fd, const char *name, struct err *e)
{
    return json_object_set_new(names, name, json_true()) < 0 ? err_no_memory(e) : 0;
}

int recovery_remove_unnamed_disks(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    AUTO_JSON json_t *unnamed = json_object();
    /* A row is committed before its directory is made, so listing first cannot catch a new one. */
    if (dir_each(service->disks_fd, note_name, unnamed, e) < 0 ||
        disks_of_node(service->db, service->node, &disks, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < disks.count; i++)
        json_object_del(unnamed, ((struct disk_row *)rows_at(&disks, i))->id);
    const char *name;
    json_t *unused;
    json_object_foreach (unnamed, name, unused) {
        if (disk_id_is_valid(name) ||
            (id_is_valid(name, ID_READER) && !snapshot_reader_is_open(service, name) &&
             !disk_servers_use_folder(service, name)))
            overlays_remove(service, name);
    }
    return 0;
}

static int recover(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    if (intent_marker_sweep(service, e) < 0)
        log_error("%s", e->text);
    if (disks_of_node(service->db, service->node, &disks, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < disks.count && !service_is_closing(service); i++) {
        const struct disk_row *disk = rows_at(&disks, i);
        const struct disk_row *last = i > 0 ? rows_at(&disks, i - 1) : NULL;
        if ((!last || !text_equal(last->session_id, disk->session_id)) &&
            recover_session(service, disk, e) < 0)
            session_log_failure(disk->session_id, e);
    }
    return recovery_remove_unnamed_disks(service, e);
}

int recovery_start(struct service *service, struct err *e)
{
    return recover(service, e) < 0 ? err_code(e)
                                   : periodic_job_start(service, "recovery", recover, MINUTE_MS, e);
}

int recovery_disown_strays(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    AUTO_JSON json_t *ours = json_object();
    if (live_hold_all(service, &list, e) < 0 ||
        (list.count > 0 && db_run(db_reserved(service->db),
                                  "SELECT id FROM sessions WHERE node_id = $1 AND ended_at = 0",
                                  DB_ARGS(DB_STR(service->node)), db_collect_keys, ours, e) < 0))
        return err_code(e);
    for (size_t i = 0; i < list.count; i++) {
        if (!json_object_get(ours, list.sessions[i]->id))
            list.sessions[i]->disowned = true;
    }
    return 0;
}

int recovery_end_sessions_of(struct transaction *transaction, const char *node, struct err *e)
{
    AUTO_ROWS struct rows sessions = {0};
    int result = rows_select(transaction->db, &session_table,
                             "WHERE id IN (SELECT session_id FROM disks WHERE node_id = $1)",
                             DB_ARGS(DB_STR(node)), &sessions, e);
    for (size_t i = 0; result >= 0 && i < sessions.count; i++) {
        struct session_row *session = rows_at(&sessions, i);
        result = disks_drop(transaction, session->id, e) < 0
                     ? err_code(e)
                     : end_unseen(transaction, session, STOP_HOST_LOST, e);
    }
    return result;
}
