#include "sandbox/saving.h"

#include "base/log.h"
#include "base/pause_point.h"
#include "sandbox/admission.h"

static bool is_pending(const struct saving *saving, size_t role)
{
    return saving->pending & DISK_BIT(role);
}

static void give_up(struct saving *saving, size_t role, struct err *e)
{
    const struct live_session *live = saving->live;
    saving->pending &= ~DISK_BIT(role);
    if (role != DISK_ROOT)
        drive_report_failure(live->service, live->id, live->disks[role].next.sandbox_name, e);
    *(role == DISK_ROOT ? &saving->root_failure : &saving->drive_failure) = *e;
}

void saving_begin(struct saving *saving, struct live_session *live, const struct capture *capture)
{
    *saving = (struct saving){.live = live,
                              .wanted = live->written_drives | (capture ? DISK_BIT(DISK_ROOT) : 0)};
    for (size_t i = 0; i < live->disk_count; i++) {
        saving->captures[i] = i == DISK_ROOT && capture ? *capture : CAPTURE_BY(METHOD_DRIVE);
        if (!working_disk_has_failed(&live->disks[i]))
            saving->pending |= saving->wanted & DISK_BIT(i);
    }
}

void saving_expect_cut(const struct saving *saving)
{
    for (size_t i = 0; i < saving->live->disk_count; i++) {
        if (is_pending(saving, i))
            disk_expect_cut(saving->live->disks[i].server);
    }
}

/*
 * Returns whether any is frozen. Only a freeze by the host itself is recorded as one: a VM's agent
 * is asked beforehand, and what it says changes nothing here.
 */
static bool freeze(struct saving *saving)
{
    struct live_session *live = saving->live;
    bool any = false;
    for (size_t i = 0; i < live->disk_count; i++) {
        struct err e;
        if (!is_pending(saving, i))
            continue;
        saving->captures[i].frozen = machine_freeze(live->machine, i, &e) == 0;
        any |= saving->captures[i].frozen;
        if (!saving->captures[i].frozen)
            log_warning("session %s is snapshotted without a freeze: %s", live->id, e.text);
    }
    return any;
}

void saving_cut(struct saving *saving)
{
    struct live_session *live = saving->live;
    live->fork_reusable_until = 0;
    bool must_thaw = runtime_traits(live->service->runtime)->host_freezes_disks && freeze(saving);
    pause_point("snapshot-before-cut");
    for (size_t i = 0; i < live->disk_count; i++) {
        struct err e;
        if (is_pending(saving, i) &&
            working_disk_cut(&live->disks[i], &saving->captures[i], &e) < 0)
            give_up(saving, i, &e);
    }
    if (must_thaw)
        machine_thaw(live->machine);
}

static void commit(struct saving *saving, size_t role, struct snapshot_row *out)
{
    struct live_session *live = saving->live;
    struct err e;
    if (!is_pending(saving, role))
        return;
    if (admission_check_store(live->service, live->project, &e) < 0 ||
        working_disk_commit(live->service, &live->disks[role], &saving->captures[role], out, &e) <
            0) {
        give_up(saving, role, &e);
        return;
    }
    saving->pending &= ~DISK_BIT(role);
    saving->saved |= DISK_BIT(role);
}

void saving_commit_drives(struct saving *saving)
{
    for (size_t i = DISK_MOUNT; i < saving->live->disk_count; i++) {
        AUTO(snapshot_row_clear) struct snapshot_row state = {0};
        commit(saving, i, &state);
    }
}

void saving_commit_root(struct saving *saving, struct snapshot_row *out)
{
    commit(saving, DISK_ROOT, out);
}
