#include "sandbox/gate.h"

#include "base/text.h"

static bool take_if_free(struct gate *gate, struct service *service, const char *sandbox_id)
{
    for (const struct gate *held = service->gates; held; held = held->next) {
        if (text_equal(held->sandbox_id, sandbox_id))
            return false;
    }
    *gate = (struct gate){.service = service, .next = service->gates};
    TEXT_COPY(gate->sandbox_id, sandbox_id);
    service->gates = gate;
    return true;
}

void gate_enter(struct gate *gate, struct service *service, const char *sandbox_id)
{
    LOCKED(&service->lock);
    while (!take_if_free(gate, service, sandbox_id))
        pthread_cond_wait(&service->changed, &service->lock);
}

bool gate_try_enter(struct gate *gate, struct service *service, const char *sandbox_id)
{
    LOCKED(&service->lock);
    return take_if_free(gate, service, sandbox_id);
}

void gate_leave(struct gate *gate)
{
    struct service *service = TAKE(gate->service);
    if (!service)
        return;
    LOCKED(&service->lock);
    struct gate **link = &service->gates;
    while (*link != gate)
        link = &(*link)->next;
    *link = gate->next;
    pthread_cond_broadcast(&service->changed);
}
