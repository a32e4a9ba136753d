#include "sandbox/working_disk.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "sandbox/keeping.h"
#include "sandbox/projects.h"
#include "sandbox/quota.h"
#include "sandbox/sessions.h"
#include "sandbox/snapshots.h"
#include "sandbox/unfinished.h"
#include "snapshot/layout.h"

int working_disk_open(struct service *service, const struct session_row *session,
                      const struct source *parent, int fuse_fd, enum disk_use use,
                      struct working_disk *out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO_FD int dir_fd = dir_make(service->disks_fd, session->disk_name, e);
    if (dir_fd < 0 || project_find(service, session->project_id, &project, e) < 0)
        return err_code(e);
    bool guest_written = session->guest_written || parent->record.writer == WRITER_GUEST_KERNEL;
    struct disk_spec spec = {
        .program_fd = service->disk_program_fd,
        .store = service->store,
        .parent = &parent->content,
        .writer = guest_written ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL,
        .overlay_dir_fd = dir_fd,
        .overlay_limit = (uint64_t)quota_limit(&project, QUOTA_OVERLAY),
        .no_store_ahead = use == DISK_TO_DISCARD,
        .fuse_fd = fuse_fd,
    };
    if (!hex_decode(&spec.tag, sizeof spec.tag, session->open_tag))
        return err_set(e, -EINVAL, "session %s has no open tag", session->id);

    *out = (struct working_disk){.next = parent->record};
    TEXT_COPY(out->open_tag, session->open_tag);
    TEXT_COPY(out->next.owner, session->project_id);
    TEXT_COPY(out->next.parent, session->disk_parent);
    TEXT_COPY(out->next.sandbox_id, session->sandbox_id);
    TEXT_COPY(out->next.sandbox_name, session->sandbox_name);
    TEXT_COPY(out->next.session, session->id);
    if (disk_start(&spec, &out->server, e) < 0)
        return e->code == -EBADMSG ? source_explain_failure(parent->content.name, e) : err_code(e);
    return 0;
}

void working_disk_close(struct working_disk *disk)
{
    if (disk->server)
        disk_stop(TAKE(disk->server));
}

void overlays_remove(struct service *service, const char *disk_name)
{
    struct err e;
    if (*disk_name && file_remove_tree(service->disks_fd, disk_name, &e) < 0)
        log_error("disk %s: %s", disk_name, e.text);
}

bool working_disk_has_failed(struct working_disk *disk)
{
    return disk->in_doubt || !disk_is_alive(disk->server);
}

/*
 * A freeze succeeds even if some of what it wrote back was refused. So, as with fsync, the next
 * snapshot after such a loss fails to make it known. Later ones hold the disk as it is.
 */
static int check_nothing_was_lost(struct working_disk *disk, struct capture *capture, struct err *e)
{
    uint64_t failures = disk_failed_changes(disk->server);
    capture->frozen &= failures == 0;
    if (failures == disk->reported_failures)
        return 0;
    disk->reported_failures = failures;
    return err_set(e, -ENOTRECOVERABLE, "the host has refused writes to its disk");
}

int working_disk_cut(struct working_disk *disk, struct capture *capture, struct err *e)
{
    return disk_cut(disk->server, e) < 0 ? err_code(e) : check_nothing_was_lost(disk, capture, e);
}

/* Packs, then the signed record. */
static int store_snapshot(struct service *service, const struct working_disk *disk,
                          const struct capture *capture, struct snapshot_row *row,
                          uint64_t *pack_bytes, struct unfinished *note, struct err *e)
{
    struct disk_stored stored;
    pause_point("snapshot-before-store");
    if (disk_store(disk->server, &stored, e) < 0)
        return err_code(e);
    *pack_bytes = stored.pack_bytes;

    struct snapshot_record record = disk->next;
    id_mint(record.id, ID_SNAPSHOT);
    record.root = stored.root;
    record.writer = stored.writer;
    record.frozen = capture->frozen;
    record.created_at = clock_wall_ms();
    AUTO_BUF struct buf envelope = {0};
    char key[STORE_KEY_SIZE];
    if (record_sign(service->keyring, &record, &envelope, e) < 0 ||
        unfinished_begin(note, service, record.owner, record.id, e) < 0)
        return err_code(e);
    snapshot_row_from_record(row, &record, capture->method, TAKE(envelope.bytes));
    return store_put(service->store, layout_record_key(key, record.owner, record.id), row->envelope,
                     envelope.length, e);
}

/* The rows' half of a commit, in its transaction. */
static int write_rows(struct service *service, const struct working_disk *disk,
                      struct session_row *session, struct snapshot_row *snapshot,
                      uint64_t pack_bytes, struct pack_tag *next_tag, struct err *e)
{
    if (row_get(service->db, &session_table, disk->next.session, session, e) < 0)
        return err_code(e);
    if (!text_equal(session->open_tag, disk->open_tag))
        return err_set(e, -ESTALE, "this host no longer holds the disk of session %s",
                       disk->next.session);
    *next_tag = session_open_tag(session);
    TEXT_COPY(session->disk_parent, snapshot->id);
    session->snapshotted_at = session->updated_at = snapshot->created_at;
    if (row_update(service->db, &session_table, session, e) < 0)
        return err_code(e);
    return db_run(service->db, "UPDATE projects SET stored_bytes = stored_bytes + $2 WHERE id = $1",
                  DB_ARGS(DB_STR(snapshot->project_id), DB_INT(pack_bytes)), NULL, NULL, e);
}

/* From here until the server knows, collection must not sweep: it may still read the old parent. */
static int commit_and_settle(struct service *service, struct transaction *transaction,
                             struct working_disk *disk, const char *snapshot,
                             struct pack_tag next_tag, struct err *e)
{
    pthread_rwlock_rdlock(&service->settling);
    int result = transaction_commit(transaction, e);
    disk->in_doubt = result < 0 || disk_settle(disk->server, snapshot, next_tag, e) < 0;
    pthread_rwlock_unlock(&service->settling);
    if (result == 0 && disk->in_doubt)
        log_error("after snapshot %s: %s", snapshot, e->text);
    return result;
}

int working_disk_commit(struct service *service, struct working_disk *disk,
                        const struct capture *capture, struct snapshot_row *out, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    AUTO_ROWS struct rows evicted = {0};
    AUTO(unfinished_end) struct unfinished note = {0}; /* ends after the rollback */
    AUTO_ROLLBACK struct transaction transaction = {0};
    uint64_t pack_bytes = 0;
    struct pack_tag next_tag;
    int64_t started_at = clock_steady_ms();
    snapshot_row_clear(out);
    int result = store_snapshot(service, disk, capture, out, &pack_bytes, &note, e);
    if (result >= 0)
        pause_point("snapshot-before-commit");
    if (result < 0 || transaction_begin(&transaction, service->db, e) < 0 ||
        write_rows(service, disk, &session, out, pack_bytes, &next_tag, e) < 0 ||
        keeping_add(service, out, capture->lifetime, &evicted, e) < 0 ||
        commit_and_settle(service, &transaction, disk, out->id, next_tag, e) < 0)
        return err_code(e);
    unfinished_commit(&note);
    histogram_add_since(&service->meters.snapshots, started_at);
    TEXT_COPY(disk->open_tag, session.open_tag);
    TEXT_COPY(disk->next.parent, out->id);
    /* The snapshot exists, and a failure to tidy up must not say otherwise. */
    if (snapshots_remove_records(service, &evicted, e) < 0)
        log_error("after snapshot %s: %s", out->id, e->text);
    return 0;
}

static const char *cause_for_tenant(int code)
{
    if (code == -ENOTRECOVERABLE)
        return " because the host refused some writes (is the overlay quota full?), so files that"
               " were not fsynced may be damaged";
    return code == -ENOSPC ? " because the store is full" : "";
}

int snapshot_report_failure(struct service *service, const struct session_row *session,
                            enum snapshot_method method, struct err *e)
{
    if (e->reason)
        return err_wrap(e, "no snapshot was made, and the disk is kept for another try");
    service->meters.failed_snapshots++;
    log_error("snapshotting session %s: %s", session->id, e->text);
    struct snapshot_row row = {.status = SNAPSHOT_FAILED, .method = method};
    struct err ignored;
    id_mint(row.id, ID_SNAPSHOT);
    TEXT_COPY(row.project_id, session->project_id);
    TEXT_COPY(row.sandbox_id, session->sandbox_id);
    TEXT_COPY(row.sandbox_name, session->sandbox_name);
    TEXT_COPY(row.session_id, session->id);
    row.created_at = row.updated_at = clock_wall_ms();
    row_insert(service->db, &snapshot_table, &row, &ignored);
    /* A 503, because repeating the call is exactly the right thing to do. */
    return err_refuse(e, -EAGAIN, "snapshot_failed",
                      "snapshot %s failed%s; the disk is kept for another try", row.id,
                      cause_for_tenant(e->code));
}
