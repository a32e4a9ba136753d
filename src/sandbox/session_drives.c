#include "sandbox/session_drives.h"

#include "base/text.h"
#include "catalog/disks.h"
#include "catalog/drives.h"
#include "sandbox/sandbox_lock.h"

/* To a client, a 404 from a call on a sandbox means that the sandbox is gone. */
static int find_mounted(struct service *service, const char *project,
                        const struct drive_mount *mount, struct drive_row *out, struct err *e)
{
    int result = drive_find(service, project, mount->drive, out, e);
    if (result == -ENOENT)
        return err_refuse(e, -EINVAL, REFUSED_DRIVE_NOT_FOUND,
                          "this project has no drive %s to mount at %s; create it, or change the "
                          "sandbox's mounts",
                          mount->drive, mount->path);
    return result;
}

int mounts_check_drives(struct service *service, const char *project,
                        const struct mount_list *mounts, struct err *e)
{
    struct drive_row drive = {0};
    for (size_t i = 0; i < mounts->count; i++) {
        if (find_mounted(service, project, &mounts->at[i], &drive, e) < 0)
            return err_code(e);
    }
    return 0;
}

/*
 * Whoever saves an unsaved disk holds its lock, and then looks at its row in a transaction. That
 * one comes after ours, so the lock need not be kept.
 */
static bool may_take_over(struct service *service, const struct disk_row *holder)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    return holder->unsaved && text_equal(holder->node_id, service->node) &&
           sandbox_try_lock(&lock, service, holder->id);
}

int session_drive_take(struct transaction *transaction, struct service *service,
                       const struct session_row *session, const struct drive_mount *mount,
                       size_t role, struct disk_row *out, struct err *e)
{
    struct drive_row drive = {0};
    if (find_mounted(service, session->project_id, mount, &drive, e) < 0)
        return err_code(e);
    int held = mount->read_only ? 0 : drive_find_holder(transaction->db, drive.id, out, e);
    if (held != 0)
        return held < 0 ? held : may_take_over(service, out) ? 0 : drive_refuse_attached(&drive, e);
    if ((mount->read_only || *drive.snapshot_id) && drive_check_state(&drive, e) < 0)
        return err_code(e);
    disk_draft(out, session, role);
    TEXT_COPY(out->drive_id, drive.id);
    TEXT_COPY(out->parent_id, drive.snapshot_id);
    out->read_only = mount->read_only;
    return 0;
}

/* By now a read-only disk's drive may have moved on to another state, or have been deleted. */
int session_drive_open_parent(struct service *service, const struct disk_row *disk,
                              const char *name, struct source *out, struct err *e)
{
    struct drive_row drive = {0};
    if (!*disk->parent_id && row_get(service->db, &drive_table, disk->drive_id, &drive, e) < 0)
        return err_code(e);
    TEXT_COPY(drive.id, disk->drive_id);
    TEXT_COPY(drive.project_id, disk->project_id);
    TEXT_COPY(drive.name, name);
    TEXT_COPY(drive.snapshot_id, disk->parent_id);
    bool is_current = !disk->read_only && !disk->unsaved && !disk_is_inherited(disk);
    return source_open_drive(service, &drive, is_current ? SOURCE_PUBLISHED : SOURCE_OF_DISK, out,
                             e);
}
