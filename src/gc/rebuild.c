#include "gc/rebuild.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/drive_states.h"
#include "catalog/drives.h"
#include "catalog/snapshots.h"
#include "project/events.h"
#include "snapshot/layout.h"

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
           row->frozen == right.frozen && text_equal(row->memory_checksum, right.memory_checksum) &&
           row->memory_size_bytes == right.memory_size_bytes && row->memory_mb == right.memory_mb &&
           row->vcpus == right.vcpus &&
           (row->method == METHOD_DRIVE) == (right.method == METHOD_DRIVE);
}

int rebuild_mend_row(struct service *service, const struct snapshot_record *record,
                     const char *envelope, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(snapshot_row_clear) struct snapshot_row old = {0};
    struct snapshot_row right = row_of(record, envelope);
    if (transaction_begin(&transaction, service->db, record->owner, e) < 0 ||
        row_get(service->db, &snapshot_table, record->id, &old, e) < 0)
        return err_code(e);
    right.status = old.status;
    if (right.method != METHOD_DRIVE && old.method != METHOD_DRIVE)
        right.method = old.method;
    right.updated_at = old.updated_at;
    right.last_used_at = old.last_used_at;
    right.pinned = old.pinned;
    right.cost = old.cost;
    TEXT_COPY(right.tag_set, old.tag_set);
    TEXT_COPY(right.project_image_id, old.project_image_id);
    TEXT_COPY(right.build_key, old.build_key);
    snapshot_set_lifetime(&right, old.lifetime);
    if (row_update(service->db, &snapshot_table, &right, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

/*
 * Returns whether the record's drive has no state that the store still holds, and gives the state
 * that its row names. Saving a drive removes the record before, so that is what an old backup
 * shows.
 */
static int lacks_state(struct service *service, const struct snapshot_record *record,
                       char named[static ID_SIZE], struct err *e)
{
    AUTO_BUF struct buf stored = {0};
    struct drive_row drive = {0};
    char key[STORE_KEY_SIZE];
    if (row_get(service->db, &drive_table, record->sandbox_id, &drive, e) < 0)
        return err_code(e);
    text_copy(named, ID_SIZE, drive.snapshot_id);
    if (!*named)
        return true;
    int result = store_get(service->store, layout_record_key(key, record->owner, named),
                           ENVELOPE_LIMIT, &stored, e);
    return result == -ENOENT ? true : result < 0 ? result : false;
}

/* If another drive has its name by now, it gets one that is made from its id. */
static int add_drive(struct transaction *transaction, const struct snapshot_row *state,
                     struct err *e)
{
    struct drive_row drive = {.max_size = state->disk_size, .created_at = state->created_at};
    int taken = db_exec(transaction->db, "SELECT 1 FROM drives WHERE project_id = $1 AND name = $2",
                        DB_ARGS(DB_STR(state->project_id), DB_STR(state->sandbox_name)), e);
    TEXT_COPY(drive.id, state->sandbox_id);
    TEXT_COPY(drive.project_id, state->project_id);
    TEXT_COPY(drive.image_id, state->image_id);
    if (taken)
        TEXT_FORMAT(drive.name, "recovered-%s", drive.id);
    else
        TEXT_COPY(drive.name, state->sandbox_name);
    return taken < 0 ? taken : row_insert(transaction->db, &drive_table, &drive, e);
}

/* Returns 0 if the drive has a holder, or if its state is no longer `replaced`. */
static int add_state(struct transaction *transaction, const struct snapshot_row *state,
                     const char *replaced, struct err *e)
{
    AUTO_ROWS struct rows retired = {0};
    struct drive_row drive = {0};
    struct disk_row holder = {0};
    int known = row_get(transaction->db, &drive_table, state->sandbox_id, &drive, e);
    int held = known <= 0 ? known : drive_find_holder(transaction->db, drive.id, &holder, e);
    if (held != 0 || !text_equal(drive.snapshot_id, replaced))
        return held < 0 ? held : 0;
    if (!known && add_drive(transaction, state, e) < 0)
        return err_code(e);
    return drive_state_add(transaction, state, &retired, e);
}

static int is_spoken_for(struct transaction *transaction, const struct snapshot_row *row,
                         struct err *e)
{
    return db_exec(transaction->db,
                   "SELECT 1 FROM snapshots WHERE id = $1 UNION ALL SELECT 1 FROM disks"
                   " WHERE session_id = $2 AND parent_id = $3",
                   DB_ARGS(DB_STR(row->id), DB_STR(row->session_id), DB_STR(row->parent_id)), e);
}

static int add_row(struct service *service, const struct snapshot_row *row, const char *replaced,
                   struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, row->project_id, e) < 0)
        return err_code(e);
    int spoken_for = is_spoken_for(&transaction, row, e);
    if (spoken_for != 0)
        return spoken_for < 0 ? spoken_for : 0;
    int added = row->method == METHOD_DRIVE ? add_state(&transaction, row, replaced, e)
                                            : row_insert(service->db, &snapshot_table, row, e);
    if (added <= 0)
        return added;
    if (event_add_for_snapshot(&transaction, SNAPSHOT_CREATED_EVENT, row, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    return 1;
}

/*
 * Only the tenant can say which of two states is wanted, so the stray becomes a drive of its own,
 * under a record that is signed for that one. The stray's row then expires. It is not deleted at
 * once, since a collection on another host may have listed the stray and not yet its copy.
 */
static int add_as_new_drive(struct service *service, const struct snapshot_record *record,
                            struct snapshot_row stray, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row state = {0};
    AUTO(intent_marker_end) struct intent_marker marker = {0}; /* ends after the rollback */
    AUTO_ROLLBACK struct transaction transaction = {0};
    struct snapshot_record copy = *record;
    id_mint(copy.sandbox_id, ID_DRIVE);
    TEXT_FORMAT(copy.sandbox_name, "recovered-%s", record->id);
    TEXT_COPY(copy.parent, record->id);
    if (snapshot_publish(service, &copy, METHOD_DRIVE, &marker, &state, e) < 0 ||
        transaction_begin(&transaction, service->db, record->owner, e) < 0)
        return err_code(e);
    int spoken_for = is_spoken_for(&transaction, &stray, e);
    if (spoken_for != 0)
        return spoken_for < 0 ? spoken_for : 0;
    stray.last_used_at = copy.created_at;
    snapshot_set_lifetime(&stray, DAY_MS);
    if (row_insert(service->db, &snapshot_table, &stray, e) < 0 ||
        add_state(&transaction, &state, "", e) < 0 || transaction_commit(&transaction, e) < 0)
        return err_code(e);
    intent_marker_commit(&marker);
    return 1;
}

int rebuild_add_row(struct service *service, const struct snapshot_record *record,
                    const char *envelope, struct err *e)
{
    const struct snapshot_row row = row_of(record, envelope);
    char replaced[ID_SIZE] = "";
    if (row.method != METHOD_DRIVE)
        return add_row(service, &row, replaced, e);
    int result = lacks_state(service, record, replaced, e);
    if (result > 0)
        result = add_row(service, &row, replaced, e);
    return result != 0 ? result : add_as_new_drive(service, record, row, e);
}
