#include "sandbox/exclusive.h"

#include "base/log.h"
#include "sandbox/lock.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"

int sealed_open(struct service *service, const char *project, const json_t *body,
                struct sealed *out, struct err *e)
{
    if (sandbox_create_sealed(service, project, body, &out->view, e) < 0)
        return err_code(e);
    out->session = live_hold(service, out->view.session.id);
    return out->session ? 0 : session_refuse(STATUS_STOPPED, e);
}

int sealed_snapshot(struct sealed *sealed, const int64_t *lifetime, struct snapshot_row *out,
                    struct err *e)
{
    AUTO_GATE struct gate gate = {0};
    struct live_session *live = sealed->session;
    const struct capture capture = {.method = METHOD_MANUAL, .lifetime = lifetime};
    if (gate_enter(&gate, live->service, live->sandbox_id, e) < 0)
        return err_code(e);
    if (!live_is_running(live) || live->halt_reason)
        return session_refuse(STATUS_STOPPED, e);
    return live_stop(live, STOP_SNAPSHOT, &capture, out, e);
}

void sealed_close(struct sealed *sealed)
{
    AUTO(session_release_drop) struct live_session *live = TAKE(sealed->session);
    AUTO(sandbox_view_clear) struct sandbox_view deleted = {0};
    const char *name = sealed->view.sandbox.name;
    struct err e;
    /* By its id first: once it has been deleted, its name may pass to another sandbox. */
    if (live &&
        (sandbox_view_refresh(live->service, &sealed->view, &e) < 0 ||
         sandbox_delete(live->service, live->project, name, false, &deleted, &e) < 0) &&
        e.code != -ENOENT)
        log_error("removing sealed sandbox %s: %s", live->sandbox_id, e.text);
    sandbox_view_clear(&sealed->view);
}
