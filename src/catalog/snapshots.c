#include "catalog/snapshots.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/events.h"
#include "project/metering.h"
#include "project/projects.h"
#include "project/quota.h"
#include "snapshot/layout.h"

enum { DELETE_BATCH = 256 };

#define OF_PROJECT "WHERE id = $1 AND project_id = $2"

void snapshot_apply_expiry(struct snapshot_row *snapshot, int64_t now)
{
    if (snapshot->status == SNAPSHOT_CREATED && snapshot->expires_at && snapshot->expires_at <= now)
        snapshot->status = SNAPSHOT_DELETED;
}

void snapshot_set_lifetime(struct snapshot_row *snapshot, int64_t lifetime)
{
    snapshot->lifetime = lifetime;
    snapshot->expires_at =
        lifetime && !snapshot->pinned ? snapshot->last_used_at + clock_max_lag_ms() + lifetime : 0;
}

static int find_where(struct service *service, const char *tail, const char *project,
                      const char *id, struct snapshot_row *out, struct err *e)
{
    int found =
        row_find(service->db, &snapshot_table, tail, DB_ARGS(DB_STR(id), DB_STR(project)), out, e);
    if (found <= 0)
        return found < 0 ? found : err_unknown_snapshot(e, id);
    snapshot_apply_expiry(out, clock_earliest_ms());
    return 0;
}

int snapshot_find(struct service *service, const char *project, const char *id,
                  struct snapshot_row *out, struct err *e)
{
    return find_where(service, OF_PROJECT " AND method <> 'drive'", project, id, out, e);
}

int snapshot_find_usable(struct service *service, const char *project, const char *id,
                         struct snapshot_row *out, struct err *e)
{
    if (snapshot_find(service, project, id, out, e) < 0)
        return err_code(e);
    if (out->status != SNAPSHOT_CREATED)
        return err_refuse(e, -ESTALE, REFUSED_SNAPSHOT_GONE, "snapshot %s %s", out->id,
                          out->status == SNAPSHOT_FAILED ? "failed" : "was deleted or has expired");
    return 0;
}

static int note_use(struct db *db, struct snapshot_row *row, struct err *e)
{
    row->last_used_at = clock_wall_ms();
    snapshot_set_lifetime(row, row->lifetime);
    return db_exec(db, "UPDATE snapshots SET last_used_at = $2, expires_at = $3 WHERE id = $1",
                   DB_ARGS(DB_STR(row->id), DB_INT(row->last_used_at), DB_INT(row->expires_at)), e);
}

int snapshot_use(struct transaction *transaction, struct service *service, const char *project,
                 const char *id, struct snapshot_row *out, struct err *e)
{
    if (snapshot_find_usable(service, project, id, out, e) < 0)
        return err_code(e);
    return note_use(transaction->db, out, e);
}

int snapshot_prolong_temporary(struct db *db, const char *id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    int found = row_get(db, &snapshot_table, id, &snapshot, e);
    if (found <= 0)
        return found;
    snapshot_apply_expiry(&snapshot, clock_earliest_ms());
    if (snapshot.method != METHOD_FORK || snapshot.status != SNAPSHOT_CREATED)
        return 0;
    return note_use(db, &snapshot, e);
}

static int mark_deleted(struct transaction *transaction, struct snapshot_row *snapshot,
                        struct err *e)
{
    /* The stored status decides, since one that has only expired reads as deleted too. */
    int exists =
        db_exec(transaction->db, "SELECT 1 FROM snapshots WHERE id = $1 AND status = 'created'",
                DB_ARGS(DB_STR(snapshot->id)), e);
    if (exists < 0 ||
        (exists && event_add_for_snapshot(transaction, SNAPSHOT_DELETED_EVENT, snapshot, e) < 0))
        return err_code(e);
    snapshot->status = SNAPSHOT_DELETED;
    snapshot->updated_at = clock_wall_ms();
    if (metering_release_snapshot(transaction, snapshot, e) < 0)
        return err_code(e);
    return db_exec(transaction->db,
                   "UPDATE snapshots SET status = 'deleted', updated_at = $2 WHERE id = $1",
                   DB_ARGS(DB_STR(snapshot->id), DB_INT(snapshot->updated_at)), e);
}

static int remove_record(struct service *service, const struct snapshot_row *snapshot,
                         struct err *e)
{
    char key[STORE_KEY_SIZE];
    if (store_delete(service->store, layout_record_key(key, snapshot->project_id, snapshot->id),
                     e) < 0)
        return err_wrap(e, "removing the record of %s", snapshot->id);
    return 0;
}

static int refuse_if_image(struct transaction *transaction, const char *id, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row image = {0};
    int found = row_find(transaction->db, &project_image_table,
                         "WHERE snapshot_id = $1 AND name <> '' ORDER BY name LIMIT 1",
                         DB_ARGS(DB_STR(id)), &image, e);
    if (found > 0)
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT,
                          "snapshot %s is the image %s; remove the image first", id, image.name);
    return found;
}

static int delete_one(struct service *service, const char *project, const char *id, bool is_lost,
                      struct snapshot_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        (is_lost ? find_where(service, OF_PROJECT, project, id, out, e)
                 : snapshot_find(service, project, id, out, e)) < 0 ||
        (!is_lost && out->pinned && refuse_if_image(&transaction, out->id, e) < 0) ||
        mark_deleted(&transaction, out, e) < 0 || transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return remove_record(service, out, e);
}

int snapshot_delete(struct service *service, const char *project, const char *id,
                    struct snapshot_row *out, struct err *e)
{
    return delete_one(service, project, id, false, out, e);
}

int snapshot_delete_lost(struct service *service, const char *project, const char *id,
                         struct snapshot_row *out, struct err *e)
{
    return delete_one(service, project, id, true, out, e);
}

int snapshots_mark_deleted(struct transaction *transaction, struct rows *snapshots, struct err *e)
{
    for (size_t i = 0; i < snapshots->count; i++) {
        if (mark_deleted(transaction, rows_at(snapshots, i), e) < 0)
            return err_code(e);
    }
    return 0;
}

int snapshots_remove_records(struct service *service, const struct rows *snapshots, struct err *e)
{
    for (size_t i = 0; i < snapshots->count; i++) {
        const struct snapshot_row *snapshot = rows_at(snapshots, i);
        if (snapshot->method != METHOD_DRIVE)
            activity_note(service, snapshot->project_id, ACTOR_HOST, "snapshot.delete",
                          snapshot->id);
        if (remove_record(service, snapshot, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int delete_batch(struct service *service, const char *owner, const char *condition,
                        struct db_value value, struct err *e)
{
    char tail[640];
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows batch = {0};
    TEXT_FORMAT(tail, "WHERE status = 'created' AND %s AND project_id = $2 LIMIT %d", condition,
                DELETE_BATCH);
    if (transaction_begin(&transaction, service->db, owner, e) < 0 ||
        rows_select(service->db, &snapshot_table, tail, DB_ARGS(value, DB_STR(owner)), &batch, e) <
            0 ||
        snapshots_mark_deleted(&transaction, &batch, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return snapshots_remove_records(service, &batch, e);
}

int snapshots_delete_where(struct service *service, const char *condition, struct db_value value,
                           struct err *e)
{
    char query[640];
    TEXT_FORMAT(query, "SELECT project_id FROM snapshots WHERE status = 'created' AND %s LIMIT 1",
                condition);
    for (;;) {
        AUTO_BUF struct buf owner = {0};
        int any = db_text(service->db, query, DB_ARGS(value), &owner, e);
        if (any <= 0)
            return any;
        if (delete_batch(service, owner.bytes, condition, value, e) < 0)
            return err_code(e);
    }
}

int snapshot_siblings(struct service *service, const struct scope *scope,
                      const struct snapshot_row *snapshot, int64_t limit, struct rows *out,
                      struct err *e)
{
    if (!*snapshot->parent_id)
        return 0;
    struct db_value args[4 + SCOPE_MAX_ARGS + 1] = {DB_STR(snapshot->parent_id),
                                                    DB_STR(snapshot->project_id),
                                                    DB_STR(snapshot->id), DB_INT(limit)};
    AUTO_BUF struct buf tail = {0};
    buf_add_text(&tail, "WHERE parent_id = $1 AND project_id = $2 AND id <> $3 AND ");
    scope_write_condition(scope, "snapshots.sandbox_id", &tail, args, 4);
    buf_add_text(&tail, " ORDER BY created_at DESC, id DESC LIMIT $4");
    return buf_check(&tail, e) < 0
               ? err_code(e)
               : rows_select(service->db, &snapshot_table, tail.bytes, args, out, e);
}

int snapshot_step(struct service *service, const struct scope *scope, struct snapshot_row *at,
                  bool to_child, struct err *e)
{
    struct db_value args[2 + SCOPE_MAX_ARGS + 1] = {DB_STR(to_child ? at->id : at->parent_id),
                                                    DB_STR(at->project_id)};
    AUTO_BUF struct buf tail = {0};
    buf_format(&tail, "WHERE %s = $1 AND project_id = $2 AND ", to_child ? "parent_id" : "id");
    scope_write_condition(scope, "snapshots.sandbox_id", &tail, args, 2);
    buf_add_text(&tail, " ORDER BY created_at DESC, id DESC LIMIT 1");
    return buf_check(&tail, e) < 0
               ? err_code(e)
               : row_find(service->db, &snapshot_table, tail.bytes, args, at, e);
}

int snapshot_publish(struct service *service, struct snapshot_record *record,
                     enum snapshot_method method, struct intent_marker *marker,
                     struct snapshot_row *out, struct err *e)
{
    AUTO_BUF struct buf envelope = {0};
    char key[STORE_KEY_SIZE];
    id_mint(record->id, ID_SNAPSHOT);
    record->created_at = clock_wall_ms();
    if (record_sign(service->keyring, record, &envelope, e) < 0 ||
        intent_marker_begin(marker, service, record->owner, record->id, e) < 0)
        return err_code(e);
    snapshot_row_from_record(out, record, method, TAKE(envelope.bytes));
    return store_put(service->store, layout_record_key(key, record->owner, record->id),
                     out->envelope, envelope.length, e);
}

int snapshots_charge(struct transaction *transaction, struct service *service,
                     struct snapshot_row *snapshot, int64_t cost, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, snapshot->project_id, &project, e) < 0 ||
        quota_check(&project, QUOTA_STORED, project.stored_bytes + cost, e) < 0 ||
        metering_add_snapshot(transaction, snapshot, cost, e) < 0)
        return err_code(e);
    return db_exec(transaction->db,
                   "UPDATE projects SET stored_bytes = stored_bytes + $2 WHERE id = $1",
                   DB_ARGS(DB_STR(project.id), DB_INT(cost)), e);
}

void snapshot_row_from_record(struct snapshot_row *row, const struct snapshot_record *record,
                              enum snapshot_method method, char *envelope)
{
    *row = (struct snapshot_row){.status = SNAPSHOT_CREATED,
                                 .method = record_is_of_drive(record) ? METHOD_DRIVE : method,
                                 .envelope = envelope,
                                 .size_bytes = (int64_t)record->root.own_bytes,
                                 .disk_size = (int64_t)record->root.disk_size,
                                 .guest_written = record->writer == WRITER_GUEST_KERNEL,
                                 .frozen = record->frozen,
                                 .created_at = record->created_at,
                                 .updated_at = record->created_at,
                                 .last_used_at = record->created_at};
    TEXT_COPY(row->id, record->id);
    TEXT_COPY(row->project_id, record->owner);
    TEXT_COPY(row->sandbox_id, record->sandbox_id);
    TEXT_COPY(row->sandbox_name, record->sandbox_name);
    TEXT_COPY(row->session_id, record->session);
    TEXT_COPY(row->parent_id, record->parent);
    TEXT_COPY(row->image_id, record->image);
    record_checksum(row->checksum, &record->root);
    if (!record_has_memory(record))
        return;
    record_checksum(row->memory_checksum, &record->memory.root);
    row->memory_size_bytes = (int64_t)record->memory.root.own_bytes;
    row->memory_mb = record->memory.machine.memory_mb;
    row->vcpus = record->memory.machine.vcpus;
}
