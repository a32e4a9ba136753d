#include "sandbox/unsaved_disk.h"

#include "base/log.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/sessions.h"

bool has_kept_disk_here(const struct service *service, const struct session_row *session)
{
    return session->ended_at && *session->disk_name && text_equal(session->node_id, service->node);
}

/* An earlier server may have left packs under the old tag that collection has since taken. */
static int renew_tag(struct service *service, struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        session_find(service, session->project_id, session->id, session, e) < 0)
        return err_code(e);
    if (!has_kept_disk_here(service, session))
        return session_refuse(session->status, e);
    session_open_tag(session);
    if (row_update(service->db, &session_table, session, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int kept_disk_save(struct service *service, struct session_row *session, struct capture capture,
                   struct snapshot_row *out, struct err *e)
{
    AUTO(source_close) struct source parent = {0};
    AUTO(working_disk_close) struct working_disk disk = {0};
    if (admission_check_store(service, session->project_id, e) < 0 ||
        renew_tag(service, session, e) < 0 ||
        source_open(service, session->project_id, session->disk_parent, session->image_id,
                    SOURCE_OF_DISK, &parent, e) < 0 ||
        working_disk_open(service, session, &parent, -1, DISK_TO_DISCARD, &disk, e) < 0 ||
        disk_cut(disk.server, e) < 0 || working_disk_commit(service, &disk, &capture, out, e) < 0)
        return snapshot_report_failure(service, session, capture.method, e);
    working_disk_close(&disk);
    log_info("the kept disk of session %s is now snapshot %s", session->id, out->id);
    if (kept_disk_discard(service, session, e) < 0)
        log_error("letting go of the disk of session %s: %s", session->id, e->text);
    return 0;
}

int kept_disk_discard(struct service *service, struct session_row *session, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    char disk_name[ID_SIZE];
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        session_find(service, session->project_id, session->id, session, e) < 0)
        return err_code(e);
    TEXT_COPY(disk_name, session->disk_name);
    session_drop_disk(session);
    if (row_update(service->db, &session_table, session, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    overlays_remove(service, disk_name);
    return 0;
}
