#include "sandbox/watch.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/activity.h"
#include "sandbox/background.h"
#include "sandbox/gate.h"
#include "sandbox/projects.h"
#include "sandbox/quota.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"

enum { LOOK_EVERY_MS = 200 };

static bool is_persistent(struct live_session *live)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    struct err ignored;
    row_get(live->service->db, &sandbox_table, live->sandbox_id, &sandbox, &ignored);
    return json_flag(sandbox.settings, "persistent");
}

/* At the gate: why it must stop now, or NULL. */
static const char *stop_reason(struct live_session *live)
{
    struct service *service = live->service;
    if (live->disowned || working_disk_has_failed(&live->disk) || !machine_is_held(live->machine))
        return STOP_ERROR;
    if (clock_steady_ms() >= live->deadline)
        return STOP_TIMEOUT;
    /* A drain moves what can be moved, and lets the rest run out its time. */
    if (service_is_closing(service) || (service->draining && is_persistent(live)))
        return STOP_SHUTDOWN;
    return NULL;
}

static bool checkpoint_is_due(const struct live_session *live)
{
    return live->service->config.checkpoint_every && clock_steady_ms() >= live->next_checkpoint;
}

static int act(struct live_session *live, struct err *e)
{
    struct service *service = live->service;
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    const char *reason = stop_reason(live);
    if (reason) {
        activity_note(service, live->project, ACTOR_HOST, "session.stop", live->id);
        return live_stop_as_set(live, reason, &snapshot, e);
    }
    if (!checkpoint_is_due(live))
        return 0;
    const struct capture checkpoint = {.method = METHOD_CHECKPOINT};
    int result = is_persistent(live) ? live_snapshot(live, checkpoint, &snapshot, e) : 0;
    live->next_checkpoint = clock_steady_ms() + service->config.checkpoint_every;
    return result;
}

static void attend(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    AUTO_GATE struct gate gate = {0};
    struct err e;
    gate_enter(&gate, live->service, live->sandbox_id);
    if (live_is_running(live) && act(live, &e) < 0)
        log_error("session %s: %s", live->id, e.text);
    live->has_task = false;
}

static bool needs_attention(struct live_session *live)
{
    AUTO_GATE struct gate gate = {0};
    if (live->has_task || !gate_try_enter(&gate, live->service, live->sandbox_id))
        return false;
    return live_is_running(live) && (stop_reason(live) || checkpoint_is_due(live));
}

static int look(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < list.count; i++) {
        struct live_session *live = list.sessions[i];
        if (!needs_attention(live))
            continue;
        live->has_task = true;
        live_hold_again(live);
        if (!task_start(service, attend, live)) {
            live->has_task = false;
            session_release(live);
        }
    }
    return 0;
}

int watch_start(struct service *service, struct err *e)
{
    return chore_start(service, "watching sessions", look, LOOK_EVERY_MS, e);
}

/* `project` is NULL for all of them. */
static void wait_until_ended(struct service *service, const char *project)
{
    LOCKED(&service->lock);
    for (struct live_session *live = service->sessions; live;) {
        if (project && !text_equal(live->project, project)) {
            live = live->next;
            continue;
        }
        if (project)
            live->disowned = true;
        pthread_cond_wait(&service->changed, &service->lock);
        live = service->sessions;
    }
}

void watch_stop_all(struct service *service)
{
    wait_until_ended(service, NULL);
}

void watch_drop_project(struct service *service, const char *project)
{
    wait_until_ended(service, project);
}
