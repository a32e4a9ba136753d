#include "build/step_lock.h"

#include "base/text.h"

struct step_locks {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    struct step_lock *held;
};

int step_locks_open(struct service *service, struct err *e)
{
    return service_add_state(service, step_locks, e);
}

static bool try_to_take(struct step_lock *lock, struct service *service)
{
    struct step_locks *all = service->step_locks;
    LOCKED(&all->mutex);
    for (const struct step_lock *other = all->held; other; other = other->next) {
        if (text_equal(other->key, lock->key) && text_equal(other->project, lock->project)) {
            clock_wait_until(&all->released, &all->mutex, clock_steady_ms() + BUILD_LOOK_EVERY_MS);
            return false;
        }
    }
    lock->service = service;
    lock->next = all->held;
    all->held = lock;
    return true;
}

int step_lock_take(struct step_lock *lock, struct build *build, const char *key, struct err *e)
{
    *lock = (struct step_lock){.project = build->project.id, .key = key};
    for (bool has_said = false; !try_to_take(lock, build->service); has_said = true) {
        if (events_check(build->events, e) < 0 ||
            (!has_said && events_note(build->events, e, "Another build is at this step") < 0))
            return err_code(e);
    }
    return 0;
}

void step_lock_release(struct step_lock *lock)
{
    if (!lock->service)
        return;
    struct step_locks *all = TAKE(lock->service)->step_locks;
    LOCKED(&all->mutex);
    struct step_lock **link = &all->held;
    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    pthread_cond_broadcast(&all->released);
}
