#include "sandbox/unsaved_disk.h"

#include <fcntl.h>

#include "base/log.h"
#include "catalog/disks.h"
#include "sandbox/admission.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/session_drives.h"
#include "sandbox/sessions.h"

#define UNSAVED_HERE "WHERE session_id = $1 AND node_id = $2 AND unsaved = 1"

/*
 * An earlier server may have left packs under the old tag that collection has since taken. Returns
 * 1, or 0 if the session has no such disk any more.
 */
static int renew_tag(struct service *service, const struct session_row *session,
                     enum disk_role role, struct disk_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, session->project_id, e) < 0)
        return err_code(e);
    int found = row_find(
        service->db, &disk_table, UNSAVED_HERE " AND role = $3",
        DB_ARGS(DB_STR(session->id), DB_STR(service->node), DB_STR(disk_role_words[role])), out, e);
    if (found <= 0)
        return found;
    disk_renew_tag(out);
    if (row_update(service->db, &disk_table, out, e) < 0 || transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return 1;
}

/* The row must still be unsaved, since another session may have taken a drive's over. */
static int discard(struct service *service, const struct disk_row *disk, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, disk->project_id, e) < 0)
        return err_code(e);
    int deleted = db_exec(service->db, "DELETE FROM disks WHERE id = $1 AND unsaved = 1",
                          DB_ARGS(DB_STR(disk->id)), e);
    if (deleted < 0 || transaction_commit(&transaction, e) < 0)
        return err_code(e);
    if (deleted)
        overlays_remove(service, disk->id);
    return 0;
}

static int commit_and_discard(struct service *service, const struct working_disk_spec *spec,
                              const struct capture *capture, struct snapshot_row *out,
                              struct err *e)
{
    AUTO(working_disk_close) struct working_disk disk = {0};
    if (working_disk_open(service, spec, -1, &disk, e) < 0 || disk_cut(disk.server, e) < 0 ||
        working_disk_commit(service, &disk, capture, out, e) < 0)
        return err_code(e);
    working_disk_close(&disk);
    log_info("the unsaved disk of session %s is now snapshot %s", spec->session->id, out->id);
    if (discard(service, spec->row, e) < 0)
        log_error("removing the disk of session %s: %s", spec->session->id, e->text);
    return 0;
}

static int save_root(struct service *service, const struct session_row *session,
                     const struct capture *capture, struct snapshot_row *out, struct err *e)
{
    AUTO(source_close) struct source parent = {0};
    struct disk_row row = {0};
    const struct working_disk_spec spec = {.parent = &parent, .row = &row, .session = session};
    if (admission_check_store(service, session->project_id, e) < 0)
        return err_code(e);
    int found = renew_tag(service, session, DISK_ROOT, &row, e);
    if (found <= 0)
        return found < 0 ? found : session_refuse(session->status, e);
    if (source_open(service, session->project_id, row.parent_id, session->image_id, SOURCE_OF_DISK,
                    &parent, e) < 0)
        return err_code(e);
    return commit_and_discard(service, &spec, capture, out, e);
}

int unsaved_disk_save(struct service *service, const struct session_row *session,
                      struct capture capture, struct snapshot_row *out, struct err *e)
{
    if (save_root(service, session, &capture, out, e) < 0)
        return snapshot_report_failure(service, session, capture.method, e);
    return 0;
}

int unsaved_disk_save_any(struct service *service, const struct session_row *session,
                          bool *admitted, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row saved = {0};
    struct disk_row disk;
    int found = session->ended_at ? disk_find_unsaved_here(service, session->id, &disk, e) : 0;
    if (found <= 0)
        return found;
    *admitted = true;
    return unsaved_disk_save(service, session, CAPTURE_BY(METHOD_AUTOMATIC), &saved, e) < 0
               ? err_code(e)
               : 1;
}

static int save_drive(struct service *service, const struct session_row *session,
                      struct disk_row *row, const char *name, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO(source_close) struct source parent = {0};
    AUTO(snapshot_row_clear) struct snapshot_row state = {0};
    const struct working_disk_spec spec = {&parent, row, session, .drive_name = name};
    if (admission_check_store(service, session->project_id, e) < 0 ||
        sandbox_lock(&lock, service, row->id, e) < 0)
        return err_code(e);
    int found = renew_tag(service, session, row->role, row, e);
    if (found <= 0)
        return found;
    if (session_drive_open_parent(service, row, name, &parent, e) < 0)
        return err_code(e);
    return commit_and_discard(service, &spec, &CAPTURE_BY(METHOD_DRIVE), &state, e);
}

int unsaved_drives_save(struct service *service, const struct session_row *session, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    int result = rows_select(service->db, &disk_table, UNSAVED_HERE " AND drive_id <> ''",
                             DB_ARGS(DB_STR(session->id), DB_STR(service->node)), &disks, e);
    /* One drive that cannot be saved must not hold up the others. */
    for (size_t i = 0; i < disks.count; i++) {
        struct disk_row *disk = rows_at(&disks, i);
        struct drive_row drive = {0};
        struct err failure;
        if (row_get(service->db, &drive_table, disk->drive_id, &drive, &failure) < 0 ||
            save_drive(service, session, disk, drive.name, &failure) < 0) {
            *e = failure;
            result = drive_report_failure(service, session->id, drive.name, e);
        }
    }
    return result;
}

int unsaved_disks_drop_lost(struct service *service, const char *session_id, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    int result = rows_select(service->db, &disk_table, UNSAVED_HERE,
                             DB_ARGS(DB_STR(session_id), DB_STR(service->node)), &disks, e);
    for (size_t i = 0; result >= 0 && i < disks.count; i++) {
        const struct disk_row *disk = rows_at(&disks, i);
        if (faccessat(service->disks_fd, disk->id, F_OK, 0) < 0 && errno == ENOENT)
            result = discard(service, disk, e);
    }
    return result;
}
