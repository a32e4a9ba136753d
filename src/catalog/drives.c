#include "catalog/drives.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/blank_image.h"
#include "catalog/disks.h"
#include "catalog/drive_states.h"
#include "catalog/snapshots.h"
#include "project/projects.h"
#include "project/quota.h"
#include "snapshot/tree.h"

#define SIZE_UNIT ((int64_t)(4 * KIB))

_Static_assert(DRIVE_MAX_SIZE <= TREE_MAX_DISK_BYTES, "a snapshot can hold the largest drive");

int drive_check_name(const char *name, struct err *e)
{
    if (!name_is_valid(name) || strlen(name) >= DRIVE_NAME_SIZE || id_is_valid(name, ID_DRIVE))
        return err_bad_request(
            e, "a drive's name is 1 to %d letters, digits, '_' and '-', and is not a drive's id",
            DRIVE_NAME_SIZE - 1);
    return 0;
}

int drive_find(struct service *service, const char *project, const char *name,
               struct drive_row *out, struct err *e)
{
    const char *tail = id_is_valid(name, ID_DRIVE) ? "WHERE project_id = $1 AND id = $2"
                                                   : "WHERE project_id = $1 AND name = $2";
    int found = name_is_valid(name) ? row_find(service->db, &drive_view, tail,
                                               DB_ARGS(DB_STR(project), DB_STR(name)), out, e)
                                    : 0;
    if (found <= 0)
        return found < 0 ? found : err_not_found(e, "this project has no drive %.64s", name);
    return 0;
}

int drive_find_holder(struct db *db, const char *drive_id, struct disk_row *out, struct err *e)
{
    return row_find(db, &disk_table, "WHERE drive_id = $1 AND drive_id <> '' AND read_only = 0",
                    DB_ARGS(DB_STR(drive_id)), out, e);
}

int drive_refuse_attached(const struct drive_row *drive, struct err *e)
{
    if (!*drive->sandbox_name)
        return err_refuse(e, -EEXIST, REFUSED_DRIVE_ATTACHED,
                          "drive %s has writes that its last host is still to save; try again",
                          drive->name);
    return err_refuse(e, -EEXIST, REFUSED_DRIVE_ATTACHED,
                      "drive %s is attached to sandbox %s; stop that first", drive->name,
                      drive->sandbox_name);
}

int drive_check_state(const struct drive_row *drive, struct err *e)
{
    if (!*drive->snapshot_id)
        return err_refuse(e, -EEXIST, REFUSED_DRIVE_NOT_INITIALIZED,
                          "drive %s has never been saved; mount it read-write, and stop that "
                          "sandbox",
                          drive->name);
    if (!*drive->checksum)
        return err_refuse(e, -EINVAL, REFUSED_SNAPSHOT_DAMAGED,
                          "the store has lost the content of drive %s; delete the drive",
                          drive->name);
    return 0;
}

int drives_count(struct db *db, const char *project, int64_t *count, struct err *e)
{
    return db_numbers(db, "SELECT COUNT(*) FROM drives WHERE project_id = $1",
                      DB_ARGS(DB_STR(project)), count, e);
}

static int check_quotas(struct service *service, const struct drive_row *drive, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    int64_t count = 0;
    if (project_find(service, drive->project_id, &project, e) < 0 ||
        drives_count(service->db, project.id, &count, e) < 0 ||
        quota_check(&project, QUOTA_DRIVES, count + 1, e) < 0)
        return err_code(e);
    return quota_check(&project, QUOTA_DISK_SIZE, drive->max_size, e);
}

int drive_insert(struct transaction *transaction, struct service *service,
                 const struct drive_row *drive, struct err *e)
{
    int taken = db_exec(transaction->db, "SELECT 1 FROM drives WHERE project_id = $1 AND name = $2",
                        DB_ARGS(DB_STR(drive->project_id), DB_STR(drive->name)), e);
    if (taken > 0)
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT, "a drive named %s exists already",
                          drive->name);
    if (taken < 0 || check_quotas(service, drive, e) < 0)
        return err_code(e);
    return row_insert(transaction->db, &drive_table, drive, e);
}

static int draft_drive(struct service *service, const char *project_id,
                       const struct drive_spec *spec, struct drive_row *out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, project_id, &project, e) < 0)
        return err_code(e);
    int64_t largest = quota_limit(&project, QUOTA_DISK_SIZE) / SIZE_UNIT * SIZE_UNIT;
    *out = (struct drive_row){
        .max_size =
            spec->size ? spec->size : MAX(DRIVE_MIN_SIZE, MIN(DRIVE_DEFAULT_SIZE, largest))};
    id_mint(out->id, ID_DRIVE);
    TEXT_COPY(out->project_id, project.id);
    TEXT_COPY(out->name, spec->name);
    TEXT_COPY(out->region, spec->region ? spec->region : "");
    out->created_at = out->updated_at = clock_wall_ms();
    return 0;
}

/* The quotas are checked ahead of the transaction too, so that a refusal formats no disk. */
static int create(struct service *service, const char *project, const struct drive_spec *spec,
                  struct drive_row *out, struct err *e)
{
    AUTO(image_row_clear) struct image_row blank = {0};
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (draft_drive(service, project, spec, out, e) < 0 || check_quotas(service, out, e) < 0 ||
        blank_drive_find(service, (uint64_t)out->max_size, &blank, e) < 0)
        return err_code(e);
    TEXT_COPY(out->image_id, blank.id);
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        drive_insert(&transaction, service, out, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int check_spec(const struct drive_spec *spec, struct err *e)
{
    if (spec->size &&
        (spec->size < DRIVE_MIN_SIZE || spec->size > DRIVE_MAX_SIZE || spec->size % SIZE_UNIT))
        return err_bad_request(e, "a drive's size is a multiple of 4096, from 64 MiB to 4 TiB");
    return drive_check_name(spec->name, e);
}

int drive_get_or_create(struct service *service, const char *project, const struct drive_spec *spec,
                        struct drive_row *out, struct err *e)
{
    if (check_spec(spec, e) < 0)
        return err_code(e);
    int result = drive_find(service, project, spec->name, out, e);
    if (result == -ENOENT) {
        struct err missing;
        if (create(service, project, spec, out, e) == 0)
            return 1;
        /* Another call may have made it meanwhile, and taken the name or the last of the quota. */
        if (!e->reason || drive_find(service, project, spec->name, out, &missing) < 0)
            return err_code(e);
    } else if (result < 0) {
        return result;
    }
    if (spec->size && spec->size != out->max_size)
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT,
                          "drive %s exists with a size of %" PRId64 " bytes, which cannot change",
                          out->name, out->max_size);
    return 0;
}

static int erase(struct service *service, const char *project, const char *name,
                 struct drive_row *drive, struct disk_row *unsaved, struct rows *states,
                 struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        drive_find(service, project, name, drive, e) < 0)
        return err_code(e);
    int held = drive_find_holder(service->db, drive->id, unsaved, e);
    if (held > 0 && !unsaved->unsaved)
        return drive_refuse_attached(drive, e);
    if (held < 0 || (held && disk_drop(&transaction, unsaved->id, e) < 0) ||
        drive_states_retire(&transaction, drive->id, states, e) < 0 ||
        db_exec(service->db, "DELETE FROM drives WHERE id = $1", DB_ARGS(DB_STR(drive->id)), e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int drive_delete(struct service *service, const char *project, const char *name,
                 struct drive_row *out, struct err *e)
{
    AUTO_ROWS struct rows states = {0};
    struct disk_row unsaved = {0};
    if (erase(service, project, name, out, &unsaved, &states, e) < 0)
        return err_code(e);
    /* If the overlays are on another host, its recovery removes them. */
    overlays_remove(service, unsaved.id);
    if (snapshots_remove_records(service, &states, e) < 0)
        log_warning("drive %s is deleted, and collection will clear what is left: %s", out->id,
                    e->text);
    return 0;
}
