#include "catalog/working_disk.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/disk_quota.h"
#include "catalog/disk_storing.h"
#include "catalog/disks.h"
#include "catalog/drive_states.h"
#include "catalog/prefetch_lists.h"
#include "catalog/retention.h"
#include "catalog/snapshots.h"
#include "snapshot/layout.h"

/* A session may write this much past the overlay quota, so that it can mount and remove files. */
#define SESSION_OVERDRAFT ((int64_t)(4 * MIB))

#define READER_OVERLAY_LIMIT GIB /* room to replay the largest journal of ours */

static int describe_server(struct service *service, const struct working_disk_spec *wanted,
                           struct disk_spec *out, struct err *e)
{
    const struct disk_row *row = wanted->row;
    bool guest_written =
        wanted->parent->record.writer == WRITER_GUEST_KERNEL ||
        (row ? row->guest_written : runtime_traits(service->runtime)->guest_writes_disks);
    *out = (struct disk_spec){
        .parent = &wanted->parent->content,
        .writer = guest_written ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL,
        .overlay_limit = row && !row->read_only ? UINT64_MAX : READER_OVERLAY_LIMIT,
        /* A project that is past its quota can still read its snapshots. */
        .overdraft = row ? SESSION_OVERDRAFT : INT64_MAX,
        .no_store_ahead = !wanted->stores_ahead,
    };
    if (!row)
        random_fill(&out->tag, sizeof out->tag);
    else if (!hex_decode(&out->tag, sizeof out->tag, row->open_tag))
        return err_set(e, -EINVAL, "disk %s has no open tag", row->id);
    return 0;
}

static void prepare_next_record(struct working_disk *disk, const struct working_disk_spec *spec)
{
    disk->row = *spec->row;
    disk->next = spec->parent->record;
    TEXT_COPY(disk->next.owner, spec->session->project_id);
    TEXT_COPY(disk->next.parent, spec->row->parent_id);
    bool is_drive = *spec->row->drive_id;
    TEXT_COPY(disk->next.sandbox_id, is_drive ? spec->row->drive_id : spec->session->sandbox_id);
    TEXT_COPY(disk->next.sandbox_name, is_drive ? spec->drive_name : spec->session->sandbox_name);
    TEXT_COPY(disk->next.session, spec->session->id);
}

int working_disk_open(struct service *service, const struct working_disk_spec *wanted, int fuse_fd,
                      struct working_disk *out, struct err *e)
{
    const struct content_source *parent = &wanted->parent->content;
    const char *folder = wanted->row ? wanted->row->id : wanted->scratch_folder;
    struct disk_spec spec;
    AUTO(disk_server_stop_drop) struct disk_server *listed = NULL;
    AUTO_FD int dir_fd = dir_make(service->disks_fd, folder, e);
    if (dir_fd < 0 || describe_server(service, wanted, &spec, e) < 0)
        return err_code(e);
    spec.overlay_dir_fd = dir_fd;
    spec.fuse_fd = fuse_fd;
    AUTO_FD int list = fuse_fd < 0 ? -1 : prefetch_list_share(service, wanted->parent, false);
    spec.prefetches = (spec.first_blocks_fd = list) >= 0;
    if (disk_server_register(service, folder, &spec, &listed, e) < 0 ||
        disk_quota_start_server(listed, &spec, e) < 0)
        return e->code == -EBADMSG ? source_explain_failure(wanted->parent->shown_as, e)
                                   : err_code(e);
    *out = (struct working_disk){.server = listed->disk, .parent = *parent};
    out->listed = TAKE(listed);
    if (wanted->row)
        prepare_next_record(out, wanted);
    return 0;
}

int working_disk_take_over(struct service *service, const struct working_disk_spec *wanted,
                           const struct disk_loan *loan, struct message_fds *fds,
                           struct working_disk *out, struct err *e)
{
    const struct disk_row *row = wanted->row;
    AUTO(disk_server_stop_drop) struct disk_server *listed = NULL;
    struct disk_spec spec;
    if (describe_server(service, wanted, &spec, e) < 0)
        return err_code(e);
    if (loan->writer != spec.writer || !text_equal(loan->project, row->project_id))
        return err_set(e, -EINVAL, "disk %s has a server that its row does not describe", row->id);
    if (disk_server_take_over(service, row->id, spec.tag, loan, fds, &listed, e) < 0)
        return err_code(e);
    /* The last daemon may have died between a snapshot's commit and telling the server of it. */
    if (!disk_has_tag(listed->disk, spec.tag) &&
        disk_settle(listed->disk, row->parent_id, spec.tag, e) < 0)
        return err_code(e);
    *out = (struct working_disk){
        .server = listed->disk, .parent = wanted->parent->content, .has_stored = true};
    out->listed = TAKE(listed);
    prepare_next_record(out, wanted);
    return 0;
}

void working_disk_abandon(struct working_disk *disk)
{
    if (disk->server)
        disk_abandon(disk->server);
}

void working_disk_close(struct working_disk *disk)
{
    if (!disk->server)
        return;
    disk_end(disk->server);
    /* After a commit in doubt, a snapshot may hold the packs. Collection will know. */
    if (!disk->in_doubt && (disk->has_stored || disk_read_counters(disk->server).open_bytes > 0))
        disk_storing_remove_packs(disk->listed);
    disk->server = NULL;
    disk_server_stop(TAKE(disk->listed));
    content_source_wipe(&disk->parent);
}

bool working_disk_has_failed(struct working_disk *disk)
{
    return disk->in_doubt || !disk_is_alive(disk->server) ||
           disk_read_counters(disk->server).out_of_space;
}

/*
 * A freeze succeeds even if some of what it wrote back was refused. So, as with fsync, the next
 * snapshot after such a loss fails to make it known. Later ones hold the disk as it is.
 */
int working_disk_cut(struct working_disk *disk, struct capture *capture, struct err *e)
{
    if (disk_cut(disk->server, e) < 0)
        return err_code(e);
    struct disk_counters now = disk_read_counters(disk->server), before = disk->reported;
    disk->reported = now;
    capture->frozen &= now.failed_changes == 0 && now.refused_changes == 0;
    if (now.failed_changes != before.failed_changes)
        return err_set(e, now.out_of_space ? -ENOSPC : -ENOTRECOVERABLE,
                       "the host has failed writes to its disk");
    if (now.refused_changes != before.refused_changes)
        return err_set(e, OVER_QUOTA, "the overlay quota has refused writes to its disk");
    return 0;
}

/* Stores the packs, and then the signed record. */
static int store_snapshot(struct service *service, struct working_disk *disk,
                          const struct capture *capture, struct snapshot_row *row,
                          struct stored_tree *stored, struct intent_marker *marker, struct err *e)
{
    pause_point("snapshot-before-store");
    disk->has_stored = true;
    if (disk_storing_run(disk->listed, &disk->parent, stored, e) < 0)
        return err_code(e);

    struct snapshot_record record = disk->next;
    record.root = stored->root;
    record.writer = stored->writer;
    record.frozen = capture->frozen;
    record.memory = capture->memory;
    return snapshot_publish(service, &record, capture->method, marker, row, e);
}

/* Moves the disk's row on to the new snapshot, and charges the project for it. */
static int write_rows(struct transaction *transaction, struct service *service,
                      const struct working_disk *disk, struct snapshot_row *snapshot, int64_t cost,
                      struct disk_row *row, struct pack_tag *next_tag, struct err *e)
{
    struct db *db = transaction->db;
    if (row_get(db, &disk_table, disk->row.id, row, e) < 0)
        return err_code(e);
    if (!text_equal(row->open_tag, disk->row.open_tag))
        return err_set(e, -ESTALE, "this host no longer holds the disk of session %s",
                       disk->next.session);
    /* The budget knows only this host's disks, and only an honest server keeps to it. */
    if (snapshots_charge(transaction, service, snapshot, cost, e) < 0)
        return err_code(e);
    *next_tag = disk_renew_tag(row);
    TEXT_COPY(row->parent_id, snapshot->id);
    int result = row_update(db, &disk_table, row, e);
    if (result < 0 || *row->drive_id)
        return result;
    return db_exec(db, "UPDATE sessions SET snapshotted_at = $2, updated_at = $2 WHERE id = $1",
                   DB_ARGS(DB_STR(row->session_id), DB_INT(snapshot->created_at)), e);
}

static int commit_and_settle(struct transaction *transaction, struct working_disk *disk,
                             const char *snapshot, struct pack_tag next_tag, struct err *e)
{
    disk_server_keep_parent(disk->listed, disk->next.parent);
    if (transaction_commit(transaction, e) < 0) {
        disk->in_doubt = true;
        return err_code(e);
    }
    pause_point("snapshot-before-settle");
    if (disk_settle(disk->server, snapshot, next_tag, e) < 0) {
        disk->in_doubt = true;
        log_error("after snapshot %s: %s", snapshot, e->text);
        return 0;
    }
    disk_server_settled(disk->listed, next_tag);
    disk->has_stored = false;
    return 0;
}

static int try_commit(struct service *service, struct working_disk *disk,
                      const struct capture *capture, struct snapshot_row *out, struct err *e)
{
    struct disk_row row = {0};
    AUTO_ROWS struct rows evicted = {0};
    AUTO(intent_marker_end) struct intent_marker marker = {0}; /* ends after the rollback */
    AUTO_ROLLBACK struct transaction transaction = {0};
    struct stored_tree stored;
    struct pack_tag next_tag;
    int64_t started_at = clock_steady_ms();
    snapshot_row_clear(out);
    if (store_snapshot(service, disk, capture, out, &stored, &marker, e) < 0)
        return err_code(e);
    pause_point("snapshot-before-commit");
    if (transaction_begin(&transaction, service->db, out->project_id, e) < 0 ||
        write_rows(&transaction, service, disk, out,
                   stored.cost + capture->memory_cost + RECORD_COST, &row, &next_tag, e) < 0 ||
        (*row.drive_id
             ? drive_state_add(&transaction, out, &evicted, e)
             : retention_add_snapshot(&transaction, out, capture->lifetime, &evicted, e)) < 0 ||
        commit_and_settle(&transaction, disk, out->id, next_tag, e) < 0)
        return err_code(e);
    intent_marker_commit(&marker);
    histogram_add_since(&service->meters.snapshots, started_at);
    disk->row = row;
    TEXT_COPY(disk->next.parent, out->id);
    TEXT_COPY(disk->parent.name, out->id);
    disk->parent.root = stored.root;
    /* The snapshot exists, and a failure to tidy up must not say otherwise. */
    if (snapshots_remove_records(service, &evicted, e) < 0)
        log_error("after snapshot %s: %s", out->id, e->text);
    return 0;
}

/* Packs that do not fit, or are not whole, would otherwise fill the quota for nothing. */
static int try_commit_or_drop(struct service *service, struct working_disk *disk,
                              const struct capture *capture, struct snapshot_row *out,
                              struct err *e)
{
    int result = try_commit(service, disk, capture, out, e);
    if (!disk->in_doubt && (result == -EDQUOT || result == -EBADMSG))
        disk_storing_start_over(disk->listed);
    return result;
}

int working_disk_commit(struct service *service, struct working_disk *disk,
                        const struct capture *capture, struct snapshot_row *out, struct err *e)
{
    bool stored_earlier = disk_read_counters(disk->server).open_bytes > 0;
    int result = try_commit_or_drop(service, disk, capture, out, e);
    /* Blocks that were stored ahead in vain may have taken the room that was missing. */
    if (result == -EDQUOT && stored_earlier && !disk->in_doubt)
        return try_commit_or_drop(service, disk, capture, out, e);
    return result;
}

static const char *cause_for_tenant(int code)
{
    switch (code) {
    case OVER_QUOTA:
        return " because the project's quota `overlayBytes` was full and the host refused some "
               "writes, so files that were not fsynced may be damaged";
    case -ENOTRECOVERABLE:
        return " because the host's own disk failed some writes, so files that were not fsynced may"
               " be damaged";
    case -ENOSPC:
        return " because the host's storage is full";
    default:
        return "";
    }
}

/* Returns the refusal's code. Both tell a client to repeat the call, which is right. */
static int note_failure(struct service *service, const char *session_id, const struct err *e)
{
    /* A full quota is the tenant's own doing, and must not look like a fault of the host's. */
    bool by_tenant = e->code == OVER_QUOTA;
    service->meters.failed_snapshots += !by_tenant;
    if (by_tenant)
        log_info("snapshotting session %s: %s", session_id, e->text);
    else
        log_error("snapshotting session %s: %s", session_id, e->text);
    return by_tenant ? -EDQUOT : -EAGAIN;
}

int snapshot_report_failure(struct service *service, const struct session_row *session,
                            enum snapshot_method method, struct err *e)
{
    if (e->reason)
        return err_wrap(e, "no snapshot was made, and the disk is kept for another try");
    int code = note_failure(service, session->id, e);
    struct snapshot_row row = {.status = SNAPSHOT_FAILED, .method = method};
    struct err ignored;
    id_mint(row.id, ID_SNAPSHOT);
    TEXT_COPY(row.project_id, session->project_id);
    TEXT_COPY(row.sandbox_id, session->sandbox_id);
    TEXT_COPY(row.sandbox_name, session->sandbox_name);
    TEXT_COPY(row.session_id, session->id);
    row.created_at = row.updated_at = clock_wall_ms();
    row_insert(service->db, &snapshot_table, &row, &ignored);
    return err_refuse(e, code, REFUSED_SNAPSHOT_FAILED,
                      "snapshot %s failed%s; the disk is kept for another try", row.id,
                      cause_for_tenant(e->code));
}

int drive_report_failure(struct service *service, const char *session_id, const char *name,
                         struct err *e)
{
    if (e->reason)
        return err_wrap(e, "drive %s was not saved, and its writes are kept for another try", name);
    const char *cause = cause_for_tenant(e->code);
    err_prefix(e, "drive %s", name);
    int code = note_failure(service, session_id, e);
    return err_refuse(e, code, REFUSED_SNAPSHOT_FAILED,
                      "saving drive %s failed%s; its writes are kept for another try", name, cause);
}
