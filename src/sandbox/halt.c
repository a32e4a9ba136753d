#include "sandbox/halt.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/sessions.h"

/* The caller holds the session's mutex. */
static void note_request(struct live_session *live, const char *reason, int64_t kill_at)
{
    live->kill_at = MIN(live->kill_at, kill_at);
    if (!live->halt_reason)
        live->halt_reason = reason;
    if (live->guest)
        guest_end_by(live->guest, kill_at);
    if (live->status == STATUS_RUNNING)
        live_publish_deadline(live);
}

void halt_request(struct live_session *live, const char *reason, int64_t kill_at)
{
    LOCKED(&live->mutex);
    note_request(live, reason, kill_at);
}

void halt_in_good_order(struct live_session *live, const char *reason)
{
    int64_t to_flush = runtime_traits(live->service->runtime)->timeout_ms;
    halt_request(live, reason, clock_steady_ms() + live->stop_grace + to_flush);
}

static bool timeout_pauses(const struct live_session *live)
{
    return live->pauses_on_timeout && live->disk_count == DISK_MOUNT &&
           runtime_traits(live->service->runtime)->saves_memory;
}

bool halt_is_pause(const struct live_session *live)
{
    return text_equal(live->halt_reason, STOP_TIMEOUT) && !live->halted_at &&
           timeout_pauses(live) && clock_steady_ms() < live->kill_at - PAUSE_GRACE_MS / 3;
}

void halt_if_timed_out(struct live_session *live)
{
    LOCKED(&live->mutex);
    if (clock_steady_ms() < live->deadline)
        return;
    int64_t allowed = live->stop_grace + (timeout_pauses(live) ? PAUSE_GRACE_MS : HALT_GRACE_MS);
    if (live->kill_at > live->deadline + allowed)
        note_request(live, STOP_TIMEOUT, live->deadline + allowed);
}

bool halt_postpone(struct live_session *live, int64_t duration)
{
    LOCKED(&live->mutex);
    if (live->halt_reason)
        return false;
    live->deadline += duration;
    live_publish_deadline(live);
    return true;
}

static void kill_machine(struct live_session *live)
{
    if (!live_pin_parts(live))
        return;
    machine_kill(live->machine);
    atomic_compare_exchange_strong(&live->halted_at, &(int64_t){0}, clock_steady_ms());
    live_unpin_parts(live);
}

void halt_guest(struct live_session *live, bool flush)
{
    const struct runtime_traits *traits = runtime_traits(live->service->runtime);
    struct guest *guest = live->guest;
    /* The grace period must leave the time for a flush, and a halt for an error has no more. */
    int64_t grace = MIN(live->stop_grace, live->kill_at - HALT_GRACE_MS - clock_steady_ms());
    if (guest) {
        if (grace > 0)
            guest_terminate(guest, grace);
        guest_end_commands(guest);
        if (flush && !traits->host_freezes_disks)
            guest_wind_down(guest, traits->timeout_ms);
        guest_close(guest);
    }
    kill_machine(live);
}

void halt_start_in_progress(struct service *service, const struct session_row *session,
                            const char *reason)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session->id);
    if (live && live->getting_ready && text_equal(live->project, session->project_id))
        halt_in_good_order(live, reason);
}

void halt_if_overdue(struct live_session *live)
{
    if (!live->halted_at && clock_steady_ms() >= live->kill_at)
        kill_machine(live);
}
