#include "sandbox/lock.h"

#include "base/clock.h"
#include "base/text.h"

#define WAIT_TIMEOUT_MS (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */

/* The service lists holders and waiters together, so a sandbox's first entry is its holder. */
static struct gate *holder_of(const struct service *service, const char *sandbox_id)
{
    struct gate *gate = service->gates;
    while (gate && !text_equal(gate->sandbox_id, sandbox_id))
        gate = gate->next;
    return gate;
}

static void join_queue(struct gate *gate, struct service *service, const char *sandbox_id)
{
    *gate = (struct gate){.service = service, .turn = PTHREAD_COND_INITIALIZER};
    TEXT_COPY(gate->sandbox_id, sandbox_id);
    struct gate **link = &service->gates;
    while (*link)
        link = &(*link)->next;
    *link = gate;
}

static void leave_queue(struct gate *gate)
{
    struct service *service = TAKE(gate->service);
    struct gate **link = &service->gates;
    while (*link != gate)
        link = &(*link)->next;
    *link = gate->next;
    pthread_cond_destroy(&gate->turn);

    struct gate *holder = holder_of(service, gate->sandbox_id);
    if (holder)
        pthread_cond_signal(&holder->turn);
}

int gate_enter(struct gate *gate, struct service *service, const char *sandbox_id, struct err *e)
{
    int64_t deadline = clock_steady_ms() + WAIT_TIMEOUT_MS;
    LOCKED(&service->lock);
    join_queue(gate, service, sandbox_id);
    while (holder_of(service, sandbox_id) != gate) {
        if (!clock_wait_until(&gate->turn, &service->lock, deadline)) {
            leave_queue(gate);
            return err_refuse(e, -EDQUOT, "rate_limited",
                              "earlier calls on this sandbox have taken over %d minutes; try again",
                              (int)(WAIT_TIMEOUT_MS / MINUTE_MS));
        }
    }
    return 0;
}

bool gate_try_enter(struct gate *gate, struct service *service, const char *sandbox_id)
{
    LOCKED(&service->lock);
    if (holder_of(service, sandbox_id))
        return false;
    join_queue(gate, service, sandbox_id);
    return true;
}

void gate_leave(struct gate *gate)
{
    if (!gate->service)
        return;
    LOCKED(&gate->service->lock);
    leave_queue(gate);
}
