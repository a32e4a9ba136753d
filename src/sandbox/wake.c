#include "sandbox/wake.h"

#include "base/clock.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/live.h"
#include "sandbox/sandboxes.h"
#include "sandbox/sessions.h"

/* A failure answers the visits of this long, so that a flood of them costs one try each time. */
#define FAILURE_STANDS_MS SECOND_MS

struct waking {
    struct waking *next;
    char sandbox_id[ID_SIZE];
    unsigned visits;
    atomic_bool is_over; /* the members below are set before this is */
    int result;
    struct err failure;
    int64_t stands_until;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct waking *wakings;

/* The caller holds the lock. Those that have passed are freed on the way. */
static struct waking *find(const char *sandbox_id)
{
    for (struct waking **place = &wakings, *waking; (waking = *place);) {
        bool has_passed = waking->is_over && clock_steady_ms() >= waking->stands_until;
        if (!has_passed && text_equal(waking->sandbox_id, sandbox_id))
            return waking;
        if (has_passed && waking->visits == 0) {
            *place = waking->next;
            free(waking);
        } else {
            place = &waking->next;
        }
    }
    return NULL;
}

bool wake_is_needed(struct service *service, const struct port_target *target)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, target->session);
    if (!live || !live_is_running(live) || live->getting_ready || live->halt_reason)
        return true;
    LOCKED(&lock);
    const struct waking *waking = find(target->sandbox_id);
    return waking && !waking->is_over;
}

/* Returns 1 if this visit is the first, and has to do the waking. */
static int join(const char *sandbox_id, struct waking **out, struct err *e)
{
    LOCKED(&lock);
    struct waking *waking = find(sandbox_id);
    bool is_first = !waking;
    if (is_first) {
        if (!(waking = calloc(1, sizeof *waking)))
            return err_no_memory(e);
        TEXT_COPY(waking->sandbox_id, sandbox_id);
        waking->next = wakings;
        wakings = waking;
    }
    if (waking->visits == MAX_HELD_VISITS)
        return err_refuse(e, -EMFILE, REFUSED_TOO_MANY_STREAMS, "too many visits are waiting");
    waking->visits++;
    *out = waking;
    return is_first;
}

static void leave(struct waking *waking)
{
    LOCKED(&lock);
    waking->visits--;
}
DEFINE_DROP(struct waking *, leave)

/* With a start command and no readiness check, the visited port has to say when it is ready. */
static void await_port(struct service *service, const struct sandbox_view *view, uint16_t port)
{
    const struct sandbox_settings *settings = &view->sandbox.settings;
    AUTO(session_release_drop) struct live_session *live = live_hold(service, view->session.id);
    if (live && port && view->resumed && settings->start && !settings->ready)
        guest_await_port(live->guest, port, clock_steady_ms() + settings_ready_timeout(settings));
}

static int wake(struct service *service, const struct port_target *target, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(sandbox_view_clear) struct sandbox_view view = {0};
    struct tenant *tenant = NULL;
    if (project_find(service, target->project, &project, e) < 0 ||
        tenant_begin_request(service, &project, &tenant, e) < 0)
        return err_code(e);
    int result = sandbox_wake(service, project.id, target->sandbox_name, &view, e);
    if (view.admitted)
        activity_note(service, project.id, ACTOR_VISITOR, "sandbox.resume", target->sandbox_name);
    if (result == 0)
        await_port(service, &view, target->port);
    tenant_end_request(service, tenant);
    return result;
}

int wake_for_visit(struct service *service, const struct port_target *target,
                   const struct visitor *visitor, struct err *e)
{
    AUTO(leave_drop) struct waking *waking = NULL;
    int is_first = join(target->sandbox_id, &waking, e);
    if (is_first < 0)
        return is_first;
    if (is_first) {
        waking->result = wake(service, target, &waking->failure);
        waking->stands_until = waking->result < 0 ? clock_steady_ms() + FAILURE_STANDS_MS : 0;
        waking->is_over = true;
    }
    /* Each step of the first visit's has a deadline, so this wait has one too. */
    while (!waking->is_over) {
        if (!visitor->pause(visitor->state))
            return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the visitor has gone");
    }
    *e = waking->failure;
    return waking->result;
}
