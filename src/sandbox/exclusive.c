#include "sandbox/exclusive.h"

#include "base/log.h"
#include "sandbox/sandbox_lock.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"

int exclusive_open(struct service *service, const char *project, const struct sandbox_spec *spec,
                   struct exclusive_sandbox *out, struct err *e)
{
    struct sandbox_spec borrowed = *spec;
    borrowed.exclusive = true;
    if (sandbox_create(service, project, &borrowed, &out->view, e) < 0)
        return err_code(e);
    out->session = live_hold(service, out->view.session.id);
    return out->session ? 0 : session_refuse(STATUS_STOPPED, e);
}

static int lock_running(struct live_session *live, struct sandbox_lock *lock, struct err *e)
{
    if (sandbox_lock(lock, live->service, live->sandbox_id, e) < 0)
        return err_code(e);
    return live_is_running(live) && !live->halt_reason ? 0 : session_refuse(STATUS_STOPPED, e);
}

int exclusive_stop(struct exclusive_sandbox *exclusive, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    AUTO(snapshot_row_clear) struct snapshot_row none = {0};
    if (lock_running(exclusive->session, &lock, e) < 0)
        return err_code(e);
    return live_stop_as_set(exclusive->session, STOP_REQUESTED, &none, e);
}

int exclusive_snapshot(struct exclusive_sandbox *exclusive, enum snapshot_method method,
                       int64_t lifetime, struct snapshot_row *out, struct err *e)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    struct live_session *live = exclusive->session;
    const struct capture capture = {.method = method, .lifetime = lifetime};
    if (lock_running(live, &lock, e) < 0)
        return err_code(e);
    return live_stop(live, STOP_SNAPSHOT, &capture, out, e);
}

void exclusive_close(struct exclusive_sandbox *exclusive)
{
    AUTO(session_release_drop) struct live_session *live = TAKE(exclusive->session);
    AUTO(sandbox_view_clear) struct sandbox_view deleted = {0};
    const char *name = exclusive->view.sandbox.name;
    struct err e;
    /* The id is checked first, since a deleted sandbox's name may have passed to another. */
    if (live &&
        (sandbox_view_refresh(live->service, &exclusive->view, &e) < 0 ||
         sandbox_delete(live->service, live->project, name, false, &deleted, &e) < 0) &&
        e.code != -ENOENT)
        log_error("removing exclusive sandbox %s: %s", live->sandbox_id, e.text);
    sandbox_view_clear(&exclusive->view);
}
