#include "catalog/build_cache.h"

#include "catalog/snapshots.h"

/* Renewing costs a commit, which a rebuild of many cached steps should not pay for each. */
#define RENEW_AFTER HOUR_MS

int build_cache_find(struct service *service, const char *project, const char *key,
                     struct snapshot_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    int found = row_find(service->db, &snapshot_table,
                         "WHERE project_id = $1 AND build_key = $2 AND build_key <> ''"
                         " AND status = 'created' AND (expires_at = 0 OR expires_at > $3)"
                         " ORDER BY created_at DESC, id DESC LIMIT 1",
                         DB_ARGS(DB_STR(project), DB_STR(key), DB_INT(clock_wall_ms() + MINUTE_MS)),
                         out, e);
    if (found <= 0 || clock_wall_ms() - out->last_used_at < RENEW_AFTER)
        return found;
    const struct snapshot_row chosen = *out;
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        snapshot_use(&transaction, service, project, chosen.id, out, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return 1;
}

/* A running build may still stand on such an entry, so it stays for longer than any build runs. */
static int retire_entries(struct transaction *transaction, const char *project, const char *key,
                          struct err *e)
{
    AUTO_ROWS struct rows older = {0};
    if (rows_select(transaction->db, &snapshot_table,
                    "WHERE project_id = $1 AND build_key = $2 AND build_key <> ''"
                    " AND status = 'created' AND (expires_at = 0 OR expires_at > $3)",
                    DB_ARGS(DB_STR(project), DB_STR(key), DB_INT(clock_wall_ms() + DAY_MS)), &older,
                    e) < 0)
        return err_code(e);
    for (size_t i = 0; i < older.count; i++) {
        struct snapshot_row *row = rows_at(&older, i);
        *row->build_key = '\0';
        row->last_used_at = clock_wall_ms();
        snapshot_set_lifetime(row, DAY_MS);
        if (row_update(transaction->db, &snapshot_table, row, e) < 0)
            return err_code(e);
    }
    return 0;
}

int build_cache_add(struct service *service, const char *project, const char *snapshot_id,
                    const char *key, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        retire_entries(&transaction, project, key, e) < 0 ||
        db_exec(service->db, "UPDATE snapshots SET build_key = $2 WHERE id = $1",
                DB_ARGS(DB_STR(snapshot_id), DB_STR(key)), e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int build_cache_clear(struct service *service, const char *project, struct err *e)
{
    return snapshots_delete_where(service,
                                  "project_id = $1 AND method = 'build' AND " SNAPSHOT_IS_UNUSED,
                                  DB_STR(project), e);
}
