#include "catalog/drive_states.h"

#include "catalog/snapshots.h"

/* One that expires is a stray that `fsck --rebuild` has copied, and it must live out its time. */
int drive_states_retire(struct transaction *transaction, const char *drive_id, struct rows *retired,
                        struct err *e)
{
    if (rows_select(transaction->db, &snapshot_table,
                    "WHERE sandbox_id = $1 AND status = 'created' AND expires_at = 0",
                    DB_ARGS(DB_STR(drive_id)), retired, e) < 0)
        return err_code(e);
    return snapshots_mark_deleted(transaction, retired, e);
}

int drive_state_add(struct transaction *transaction, const struct snapshot_row *state,
                    struct rows *retired, struct err *e)
{
    if (drive_states_retire(transaction, state->sandbox_id, retired, e) < 0 ||
        row_insert(transaction->db, &snapshot_table, state, e) < 0)
        return err_code(e);
    int changed = db_exec(
        transaction->db, "UPDATE drives SET snapshot_id = $2, updated_at = $3 WHERE id = $1",
        DB_ARGS(DB_STR(state->sandbox_id), DB_STR(state->id), DB_INT(state->created_at)), e);
    return changed == 0 ? err_set(e, -ESTALE, "its drive has been deleted") : changed;
}
