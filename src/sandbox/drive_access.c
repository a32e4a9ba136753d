#include "sandbox/drive_access.h"

#include "base/text.h"
#include "catalog/blank_image.h"
#include "catalog/drives.h"
#include "image/build.h"
#include "sandbox/access.h"
#include "sandbox/mounts.h"
#include "sandbox/sandbox_rows.h"

#define WAIT_MS (45 * SECOND_MS) /* clients give a call a minute */
#define OWN_TIMEOUT_MS HOUR_MS
#define OWN_USER "1000:1000" /* the first user of most images; a new drive becomes this one's */

enum { OWN_MEMORY_MB = 256 };

/* How a call can reach the drive, by the records as they are now. */
struct plan {
    struct drive_row drive;
    struct disk_row holder;
    enum { MOUNT_IT, ASK_HOLDER, AWAIT_HOLDER } way;
    struct mount_list mounts;
};

static int make_plan(struct service *service, const struct drive_row *drive, bool writes,
                     struct plan *out, struct err *e)
{
    AUTO(sandbox_view_clear) struct sandbox_view holder = {0};
    *out = (struct plan){.way = MOUNT_IT};
    int held = drive_find_holder(service->db, drive->id, &out->holder, e);
    if (held < 0 || drive_find(service, drive->project_id, drive->id, &out->drive, e) < 0)
        return err_code(e);
    /* Only a writer gets the writes of an unsaved disk, or a drive that has no state yet. */
    bool read_only = !writes && *out->drive.snapshot_id && !out->holder.unsaved;
    if (held && !out->holder.unsaved) {
        if (row_get(service->db, &session_table, out->holder.session_id, &holder.session, e) < 0 ||
            sandbox_find_by_id(service, holder.session.sandbox_id, &holder.sandbox, e) < 0)
            return err_code(e);
        /* No caller has been told of an exclusive sandbox's writes, so a reader need not wait. */
        if (holder.sandbox.settings.exclusive)
            out->way = read_only ? MOUNT_IT : AWAIT_HOLDER;
        else
            out->way = holder.session.status == STATUS_RUNNING ? ASK_HOLDER : AWAIT_HOLDER;
    }
    return mounts_add(&out->mounts, "/volume", out->drive.name, read_only, e);
}

int drive_access_placement(struct service *service, const struct drive_row *drive, bool writes,
                           struct destination *out, struct err *e)
{
    struct plan plan;
    if (make_plan(service, drive, writes, &plan, e) < 0)
        return e->reason ? 0 : err_code(e);
    if (plan.way != MOUNT_IT)
        return placement_of_session(service, drive->project_id, plan.holder.session_id, out, e);
    return placement_for_start(service, drive->project_id,
                               &(struct start_needs){"", OWN_MEMORY_MB, &plan.mounts}, out, e);
}

/* A mount goes by name, and the name may have passed to another drive since the plan was made. */
static int check_mounted(struct service *service, const struct plan *plan, struct err *e)
{
    struct drive_row still_there = {0};
    return drive_find(service, plan->drive.project_id, plan->drive.id, &still_there, e);
}

/* This and the next return 1, or 0 if the holder has changed and it is worth another try. */
static int mount_it(struct service *service, const struct plan *plan, struct drive_access *out,
                    struct err *e)
{
    AUTO(image_row_clear) struct image_row blank = {0};
    AUTO(sandbox_spec_clear) struct sandbox_spec spec = {.base_image = blank.id};
    struct settings_patch *patch = &spec.settings;
    PATCH(patch, VCPUS, vcpus) = 1;
    PATCH(patch, MEMORY, memory_mb) = OWN_MEMORY_MB;
    PATCH(patch, TIMEOUT, timeout) = OWN_TIMEOUT_MS;
    PATCH(patch, MOUNTS, mounts) = plan->mounts;
    PATCH(patch, NETWORK, network_policy) = (struct network_policy){.mode = NETWORK_DENY_ALL};
    TEXT_COPY(PATCH(patch, DEFAULT_CWD, default_cwd), "/");
    TEXT_COPY(PATCH(patch, USER, user), OWN_USER);
    if (blank_image_find(service, IMAGE_DISK_MIN, &blank, e) < 0)
        return err_code(e);
    if (exclusive_open(service, plan->drive.project_id, &spec, &out->own, e) < 0) {
        drive_access_close(out);
        return e->reason == REFUSED_DRIVE_ATTACHED ? 0 : err_code(e);
    }
    out->session = out->own.session;
    out->is_first = !*plan->drive.snapshot_id;
    return check_mounted(service, plan, e) < 0 ? err_code(e) : 1;
}

static int ask_holder(struct service *service, const struct plan *plan, struct drive_access *out,
                      struct err *e)
{
    if (!text_equal(plan->holder.node_id, service->node))
        return err_moved(e);
    if (session_hold(service, plan->drive.project_id, plan->holder.session_id, &out->session, e) <
        0)
        return e->reason ? 0 : err_code(e);
    out->mount = (unsigned)plan->holder.role - DISK_MOUNT;
    return 1;
}

int drive_access_open(struct service *service, const struct drive_row *drive, bool writes,
                      const struct visitor *waiter, struct drive_access *out, struct err *e)
{
    int64_t deadline = clock_steady_ms() + WAIT_MS;
    struct plan plan;
    do {
        if (make_plan(service, drive, writes, &plan, e) < 0)
            return err_code(e);
        int opened = plan.way == MOUNT_IT     ? mount_it(service, &plan, out, e)
                     : plan.way == ASK_HOLDER ? ask_holder(service, &plan, out, e)
                                              : 0;
        if (opened != 0)
            return opened < 0 ? opened : 0;
    } while (clock_steady_ms() < deadline && waiter->pause(waiter->state));
    /* The caller may have rights to this drive alone, so it is not told the holder's name. */
    return err_refuse(e, -EEXIST, REFUSED_DRIVE_ATTACHED,
                      "drive %s is still held by another call, or by a sandbox that is starting "
                      "or stopping; try again",
                      plan.drive.name);
}

int drive_access_save(struct drive_access *access, struct err *e)
{
    return access->own.session ? exclusive_stop(&access->own, e) : 0;
}

void drive_access_close(struct drive_access *access)
{
    if (!access->own.session)
        session_release_drop(&access->session);
    exclusive_close(&access->own);
    *access = (struct drive_access){0};
}
