#include "gc/rebuild.h"

#include "base/text.h"
#include "catalog/snapshots.h"

/* The row borrows the envelope, and is not to be cleared. */
static struct snapshot_row row_of(const struct snapshot_record *record, const char *envelope)
{
    struct snapshot_row row;
    snapshot_row_from_record(&row, record, METHOD_RECOVERED, (char *)envelope);
    return row;
}

bool rebuild_row_matches(const struct snapshot_row *row, const struct snapshot_record *record,
                         const char *envelope)
{
    const struct snapshot_row right = row_of(record, envelope);
    return text_equal(row->envelope, envelope) && text_equal(row->project_id, right.project_id) &&
           text_equal(row->checksum, right.checksum) &&
           text_equal(row->parent_id, right.parent_id) &&
           text_equal(row->image_id, right.image_id) &&
           text_equal(row->sandbox_id, right.sandbox_id) &&
           text_equal(row->session_id, right.session_id) && row->size_bytes == right.size_bytes &&
           row->disk_size == right.disk_size && row->guest_written == right.guest_written &&
           row->frozen == right.frozen;
}

int rebuild_mend_row(struct service *service, const struct snapshot_record *record,
                     const char *envelope, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(snapshot_row_clear) struct snapshot_row old = {0};
    struct snapshot_row right = row_of(record, envelope);
    if (transaction_begin(&transaction, service->db, e) < 0 ||
        row_get(service->db, &snapshot_table, record->id, &old, e) < 0)
        return err_code(e);
    right.status = old.status;
    right.method = old.method;
    right.updated_at = old.updated_at;
    right.last_used_at = old.last_used_at;
    right.pinned = old.pinned;
    TEXT_COPY(right.project_image_id, old.project_image_id);
    TEXT_COPY(right.build_key, old.build_key);
    snapshot_set_lifetime(&right, old.lifetime);
    if (row_update(service->db, &snapshot_table, &right, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int rebuild_add_row(struct service *service, const struct snapshot_record *record,
                    const char *envelope, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    const struct snapshot_row row = row_of(record, envelope);
    if (transaction_begin(&transaction, service->db, e) < 0)
        return err_code(e);
    int spoken_for =
        db_exec(service->db,
                "SELECT 1 FROM snapshots WHERE id = $1 UNION ALL SELECT 1 FROM disks"
                " WHERE session_id = $2 AND parent_id = $3",
                DB_ARGS(DB_STR(record->id), DB_STR(record->session), DB_STR(record->parent)), e);
    if (spoken_for != 0)
        return spoken_for < 0 ? spoken_for : 0;
    if (row_insert(service->db, &snapshot_table, &row, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return 1;
}
