#include "sandbox/halt.h"

#include <sys/param.h>

#include "base/clock.h"
#include "sandbox/sessions.h"

/* The caller holds the session's mutex. */
static void note_request(struct live_session *live, const char *reason, int64_t kill_at)
{
    live->kill_at = MIN(live->kill_at, kill_at);
    if (!live->halt_reason)
        live->halt_reason = reason;
    if (live->guest)
        guest_end_by(live->guest, kill_at);
}

void halt_request(struct live_session *live, const char *reason, int64_t kill_at)
{
    LOCKED(&live->mutex);
    note_request(live, reason, kill_at);
}

void halt_if_timed_out(struct live_session *live)
{
    LOCKED(&live->mutex);
    if (clock_steady_ms() >= live->deadline && live->kill_at > live->deadline + HALT_GRACE_MS)
        note_request(live, STOP_TIMEOUT, live->deadline + HALT_GRACE_MS);
}

bool halt_postpone(struct live_session *live, int64_t duration)
{
    LOCKED(&live->mutex);
    if (live->halt_reason)
        return false;
    live->deadline += duration;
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
    if (guest) {
        guest_end_commands(guest);
        if (flush && !traits->host_freezes_disks)
            guest_wind_down(guest, traits->timeout_ms);
        guest_close(guest);
    }
    kill_machine(live);
}

void halt_if_overdue(struct live_session *live)
{
    if (!live->halted_at && clock_steady_ms() >= live->kill_at)
        kill_machine(live);
}
