#include "sandbox/watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "cluster/nodes.h"
#include "sandbox/due_stop.h"
#include "sandbox/halt.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"
#include "service/jobs.h"

enum { LOOK_EVERY_MS = 200 };

static bool has_failed_disk(struct live_session *live)
{
    for (size_t i = 0; i < live->disk_count; i++) {
        if (working_disk_has_failed(&live->disks[i]))
            return true;
    }
    return false;
}

/* Returns which of the host's own parts of a running session has failed, or NULL. */
static const char *failed_part(struct live_session *live)
{
    if (!live_is_running(live) || !live_pin_parts(live))
        return NULL;
    const struct memory_file *memory = live->memory.file;
    const char *part = has_failed_disk(live)                      ? "disk"
                       : memory && memory_file_has_failed(memory) ? "snapshot's memory"
                       : !machine_is_held(live->machine)          ? "supervisor"
                       : machine_has_crashed(live->machine)       ? "virtual machine"
                                                                  : NULL;
    live_unpin_parts(live);
    return part;
}

static void request_halt_if_due(struct live_session *live)
{
    struct service *service = live->service;
    int64_t now = clock_steady_ms();
    halt_if_timed_out(live);
    if (live->disowned)
        halt_request(live, STOP_ERROR, now + HALT_GRACE_MS);
    if (live->halt_reason)
        return;

    const char *part = failed_part(live);
    if (part) {
        log_warning("session %s is stopped, because its %s has failed", live->id, part);
        halt_request(live, STOP_ERROR, now + HALT_GRACE_MS);
    } else if (service_is_closing(service) || (node_is_draining(service) && live->persistent)) {
        /* A drain moves what can be moved, and lets the rest run out its time. */
        halt_in_good_order(live, STOP_SHUTDOWN);
    }
}

static bool has_work_to_keep(const struct live_session *live)
{
    return live->persistent || live->written_drives;
}

static bool checkpoint_is_due(const struct live_session *live)
{
    return live->service->config.checkpoint_every && has_work_to_keep(live) &&
           clock_steady_ms() >= live->next_checkpoint;
}

static int stop_or_checkpoint(struct live_session *live, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (sandbox_lock(&lock, live->service, live->sandbox_id, e) < 0)
        return err_code(e);
    if (stop_if_halting(live->service, live->id) || !live_is_running(live) ||
        !checkpoint_is_due(live))
        return 0;
    int result = live->persistent ? live_snapshot(live, CAPTURE_BY(METHOD_CHECKPOINT), &snapshot, e)
                                  : live_save_drives(live, e);
    live->next_checkpoint = clock_steady_ms() + live->service->config.checkpoint_every;
    return result;
}

static void run_locking_task(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    struct err e;
    if (stop_or_checkpoint(live, &e) < 0)
        session_log_failure(live->id, &e);
    live->has_locking_task = false;
}

static void run_halt_task(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    halt_guest(live, has_work_to_keep(live));
    live_send_task(live, &live->has_locking_task, live->project, run_locking_task);
}

static void look_at(struct live_session *live)
{
    request_halt_if_due(live);
    /* A session that is starting or stopping has a thread that will halt it, unless it is late. */
    if (live_is_running(live)) {
        if (live->halt_reason && !live->halted_at && !halt_is_pause(live))
            live_send_task(live, &live->has_halt_task, NULL, run_halt_task);
        else if (live->halt_reason || checkpoint_is_due(live))
            live_send_task(live, &live->has_locking_task, live->project, run_locking_task);
    }
    halt_if_overdue(live);
}

static int look(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < list.count; i++)
        look_at(list.sessions[i]);
    return 0;
}

int watch_start(struct service *service, struct err *e)
{
    return periodic_job_start(service, "watching sessions", look, LOOK_EVERY_MS, e);
}
