#include "sandbox/due_stop.h"

#include "project/activity.h"
#include "sandbox/halt.h"
#include "sandbox/process_snapshot.h"
#include "sandbox/sessions.h"
#include "sandbox/stop.h"

/* After a failure the session may still run, and is then stopped like any other. */
static void try_to_pause(struct live_session *live)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct err e;
    if (process_snapshot_check(live, &e) < 0 ||
        live_pause(live, live->halt_reason, CAPTURE_BY(METHOD_AUTOMATIC), &snapshot, &e) < 0)
        session_log_failure(live->id, &e);
}

bool stop_if_halting(struct service *service, const char *session_id)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session_id);
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct err e;
    if (!live || !live->halt_reason || !live_is_running(live))
        return false;
    activity_note(service, live->project, ACTOR_HOST, "session.stop", live->id);
    /*
     * The pause stands in for the watch's halt, which must not kill the guest in the middle of it.
     */
    if (halt_is_pause(live) && !atomic_exchange(&live->has_halt_task, true))
        try_to_pause(live);
    if (live_is_running(live) && live_stop_as_set(live, live->halt_reason, &snapshot, &e) < 0)
        session_log_failure(live->id, &e);
    return true;
}
