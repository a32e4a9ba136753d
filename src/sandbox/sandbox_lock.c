#include "sandbox/sandbox_lock.h"

#include "base/clock.h"

#define WAIT_TIMEOUT_MS (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */

int sandbox_locks_open(struct service *service, struct err *e)
{
    return service_add_state(service, sandbox_locks, e);
}

static bool take(struct sandbox_lock *lock, struct service *service, const char *sandbox_id,
                 int64_t deadline)
{
    bool is_taken = turn_await(service->sandbox_locks, &lock->turn, sandbox_id, deadline);
    lock->all = is_taken ? service->sandbox_locks : NULL;
    return is_taken;
}

int sandbox_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id,
                 struct err *e)
{
    if (take(lock, service, sandbox_id, clock_steady_ms() + WAIT_TIMEOUT_MS))
        return 0;
    return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                      "earlier calls on this sandbox have taken over %d minutes; try again",
                      (int)(WAIT_TIMEOUT_MS / MINUTE_MS));
}

bool sandbox_try_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id)
{
    return take(lock, service, sandbox_id, 0);
}

void sandbox_unlock(struct sandbox_lock *lock)
{
    if (lock->all)
        turn_end(TAKE(lock->all), &lock->turn);
}
