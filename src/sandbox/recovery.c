#include "sandbox/recovery.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/intent.h"
#include "project/activity.h"
#include "sandbox/exclusive.h"
#include "sandbox/live.h"
#include "sandbox/lock.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/sessions.h"
#include "sandbox/snapshot_reader.h"
#include "sandbox/unsaved_disk.h"
#include "sandbox/usage.h"

static bool is_worth_keeping(const struct session_row *session, const struct sandbox_row *sandbox)
{
    if (session->status == STATUS_PENDING)
        return !text_equal(session->disk_name, session->id);
    return session->status == STATUS_SNAPSHOTTING || json_flag(sandbox->settings, "persistent");
}

int recovery_mend_session(struct service *service, struct session_row *session, struct err *e)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session->id);
    if (live || session->ended_at || !text_equal(session->node_id, service->node))
        return 0;

    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        session_find(service, session->project_id, session->id, session, e) < 0 ||
        row_get(service->db, &sandbox_table, session->sandbox_id, &sandbox, e) < 0)
        return err_code(e);
    if (session->ended_at)
        return 1;
    AUTO_FD int overlays_fd = dir_open(service->disks_fd, session->disk_name, e);
    if (overlays_fd < 0 && overlays_fd != -ENOENT)
        return overlays_fd;
    AUTO_FD int logs_fd = session_log_dir_open(service, session->project_id, session->id, false, e);
    session->overlay_bytes = overlays_measure(service, session->disk_name);
    session->log_bytes = (int64_t)guest_measure_logs(logs_fd);
    if (overlays_fd < 0 || json_flag(sandbox.settings, SETTING_SEALED) ||
        !is_worth_keeping(session, &sandbox))
        session_drop_disk(session);
    TEXT_COPY(session->stop_reason, STOP_ERROR);
    enum status end = session->status == STATUS_PENDING ? STATUS_FAILED : STATUS_STOPPED;
    if (session_move(service, session, end, e) < 0 ||
        (json_flag(sandbox.settings, SETTING_SEALED) && sandbox_erase(service, &sandbox, e) < 0) ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    activity_note(service, session->project_id, ACTOR_HOST, "session.stop", session->id);
    log_warning("session %s ended without a stop%s", session->id,
                *session->disk_name ? "; its disk is kept" : "");
    return 1;
}

static int recover_session(struct service *service, struct session_row *session, struct err *e)
{
    AUTO_GATE struct gate gate = {0};
    AUTO(snapshot_row_clear) struct snapshot_row saved = {0};
    if (!gate_try_enter(&gate, service, session->sandbox_id))
        return 0;
    if (session_find(service, session->project_id, session->id, session, e) < 0 ||
        recovery_mend_session(service, session, e) < 0)
        return err_code(e);
    if (!has_kept_disk_here(service, session))
        return 0;
    /* A database restored from a backup may name overlays that the backup did not hold. */
    if (faccessat(service->disks_fd, session->disk_name, F_OK, 0) < 0 && errno == ENOENT)
        return kept_disk_discard(service, session, e);
    return kept_disk_save(service, session, (struct capture){.method = METHOD_AUTOMATIC}, &saved,
                          e);
}

static int note_name(void *names, int dir_fd, const char *name, struct err *e)
{
    return json_object_set_new(names, name, json_true()) < 0 ? err_no_memory(e) : 0;
}

static int select_with_disks(struct service *service, struct rows *sessions, struct err *e)
{
    return rows_select(service->db, &session_table, "WHERE disk_name <> '' AND node_id = $1",
                       DB_ARGS(DB_STR(service->node)), sessions, e);
}

int recovery_remove_unnamed_disks(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows sessions = {0};
    AUTO_JSON json_t *unnamed = json_object();
    /* A row is committed before its directory is made, so listing first cannot catch a new one. */
    if (dir_each(service->disks_fd, note_name, unnamed, e) < 0 ||
        select_with_disks(service, &sessions, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < sessions.count; i++)
        json_object_del(unnamed, ((struct session_row *)rows_at(&sessions, i))->disk_name);
    const char *name;
    json_t *unused;
    json_object_foreach (unnamed, name, unused) {
        if (id_is_valid(name, ID_SESSION) ||
            (id_is_valid(name, ID_READER) && !snapshot_reader_is_open(service, name)))
            overlays_remove(service, name);
    }
    return 0;
}

int recovery_run(struct service *service, struct err *e)
{
    AUTO_ROWS struct rows sessions = {0};
    if (unfinished_sweep(service, e) < 0)
        log_error("%s", e->text);
    if (select_with_disks(service, &sessions, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < sessions.count && !service_is_closing(service); i++) {
        struct session_row *session = rows_at(&sessions, i);
        if (recover_session(service, session, e) < 0)
            session_log_failure(session->id, e);
    }
    return recovery_remove_unnamed_disks(service, e);
}
