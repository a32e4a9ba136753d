#include "sandbox/watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/halt.h"
#include "sandbox/lock.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"
#include "service/jobs.h"

enum { LOOK_EVERY_MS = 200 };

/* Returns which of the host's own parts of a running session has failed, or NULL. */
static const char *failed_part(struct live_session *live)
{
    if (!live_is_running(live) || !live_pin_parts(live))
        return NULL;
    const char *part = working_disk_has_failed(&live->disk) ? "disk"
                       : !machine_is_held(live->machine)    ? "keeper"
                       : machine_has_crashed(live->machine) ? "virtual machine"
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
    } else if (service_is_closing(service) || (service->draining && live->persistent)) {
        /* A drain moves what can be moved, and lets the rest run out its time. */
        halt_request(live, STOP_SHUTDOWN, now + runtime_traits(service->runtime)->timeout_ms);
    }
}

static bool checkpoint_is_due(const struct live_session *live)
{
    return live->service->config.checkpoint_every && live->persistent &&
           clock_steady_ms() >= live->next_checkpoint;
}

static int stop_or_checkpoint(struct live_session *live, struct err *e)
{
    AUTO_GATE struct gate gate = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (gate_enter(&gate, live->service, live->sandbox_id, e) < 0)
        return err_code(e);
    if (stop_if_halting(live->service, live->id) || !live_is_running(live) ||
        !checkpoint_is_due(live))
        return 0;
    int result = live_snapshot(live, (struct capture){.method = METHOD_CHECKPOINT}, &snapshot, e);
    live->next_checkpoint = clock_steady_ms() + live->service->config.checkpoint_every;
    return result;
}

static void run_gate_task(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    struct err e;
    if (stop_or_checkpoint(live, &e) < 0)
        session_log_failure(live->id, &e);
    live->has_gate_task = false;
}

/* Does nothing if `sent` says that there is one already. If there is no room, a later look tries.
 */
static void send_task(struct live_session *live, atomic_bool *sent, const char *share,
                      void (*run)(void *argument))
{
    if (atomic_exchange(sent, true))
        return;
    live_hold_again(live);
    if (!task_start(live->service, share, run, live)) {
        *sent = false;
        session_release(live);
    }
}

static void run_halt_task(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    halt_guest(live, live->persistent);
    send_task(live, &live->has_gate_task, live->project, run_gate_task);
}

static void look_at(struct live_session *live)
{
    request_halt_if_due(live);
    /* A session that is starting or stopping has a thread that will halt it, unless it is late. */
    if (live_is_running(live)) {
        if (live->halt_reason && !live->halted_at)
            send_task(live, &live->has_halt_task, NULL, run_halt_task);
        else if (live->halt_reason || checkpoint_is_due(live))
            send_task(live, &live->has_gate_task, live->project, run_gate_task);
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
    return chore_start(service, "watching sessions", look, LOOK_EVERY_MS, e);
}

void watch_stop_all(struct service *service)
{
    LOCKED(&service->lock);
    while (service->sessions)
        pthread_cond_wait(&service->changed, &service->lock);
}

/* Returns whether it has any. The caller holds the service's lock. */
static bool disown_sessions(struct service *service, const char *project)
{
    bool any = false;
    for (struct live_session *live = service->sessions; live; live = live->next) {
        if (text_equal(live->project, project))
            live->disowned = any = true;
    }
    return any;
}

void watch_drop_project(struct service *service, const char *project)
{
    LOCKED(&service->lock);
    while (disown_sessions(service, project))
        pthread_cond_wait(&service->changed, &service->lock);
}
