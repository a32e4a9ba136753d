#include "sandbox/unsaved_disk.h"

#include "base/log.h"
#include "catalog/disks.h"
#include "sandbox/admission.h"
#include "sandbox/sessions.h"

/* An earlier server may have left packs under the old tag that collection has since taken. */
static int renew_tag(struct service *service, const struct session_row *session,
                     struct disk_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, e) < 0)
        return err_code(e);
    int found = disk_find_unsaved_here(service, session->id, out, e);
    if (found <= 0)
        return found < 0 ? found : session_refuse(session->status, e);
    disk_renew_tag(out);
    if (row_update(service->db, &disk_table, out, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int unsaved_disk_save(struct service *service, const struct session_row *session,
                      struct capture capture, struct snapshot_row *out, struct err *e)
{
    AUTO(source_close) struct source parent = {0};
    AUTO(working_disk_close) struct working_disk disk = {0};
    struct disk_row row;
    const struct working_disk_spec spec = {.parent = &parent, .row = &row, .session = session};
    if (admission_check_store(service, session->project_id, e) < 0 ||
        renew_tag(service, session, &row, e) < 0 ||
        source_open(service, session->project_id, row.parent_id, session->image_id, SOURCE_OF_DISK,
                    &parent, e) < 0 ||
        working_disk_open(service, &spec, -1, &disk, e) < 0 || disk_cut(disk.server, e) < 0 ||
        working_disk_commit(service, &disk, &capture, out, e) < 0)
        return snapshot_report_failure(service, session, capture.method, e);
    working_disk_close(&disk);
    log_info("the unsaved disk of session %s is now snapshot %s", session->id, out->id);
    if (unsaved_disk_discard(service, session->id, e) < 0)
        log_error("removing the disk of session %s: %s", session->id, e->text);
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

int unsaved_disk_discard(struct service *service, const char *session_id, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows dropped = {0};
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        disks_drop(&transaction, session_id, &dropped, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    disks_remove_overlays(service, &dropped);
    return 0;
}
