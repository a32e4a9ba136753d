#include "sandbox/sandbox_lock.h"

#include "base/clock.h"
#include "base/text.h"

#define WAIT_TIMEOUT_MS (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */

struct sandbox_locks {
    pthread_mutex_t mutex;
    struct sandbox_lock *queue; /* holders and waiters together; a sandbox's first is its holder */
};

int sandbox_locks_open(struct service *service, struct err *e)
{
    return service_add_state(service, sandbox_locks, e);
}

static struct sandbox_lock *holder_of(const struct sandbox_locks *all, const char *sandbox_id)
{
    struct sandbox_lock *lock = all->queue;
    while (lock && !text_equal(lock->sandbox_id, sandbox_id))
        lock = lock->next;
    return lock;
}

static void join_queue(struct sandbox_lock *lock, struct sandbox_locks *all, const char *sandbox_id)
{
    *lock = (struct sandbox_lock){.all = all, .turn = PTHREAD_COND_INITIALIZER};
    TEXT_COPY(lock->sandbox_id, sandbox_id);
    struct sandbox_lock **link = &all->queue;
    while (*link)
        link = &(*link)->next;
    *link = lock;
}

static void leave_queue(struct sandbox_lock *lock)
{
    struct sandbox_locks *all = TAKE(lock->all);
    struct sandbox_lock **link = &all->queue;
    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    pthread_cond_destroy(&lock->turn);

    struct sandbox_lock *holder = holder_of(all, lock->sandbox_id);
    if (holder)
        pthread_cond_signal(&holder->turn);
}

int sandbox_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id,
                 struct err *e)
{
    int64_t deadline = clock_steady_ms() + WAIT_TIMEOUT_MS;
    LOCKED(&service->sandbox_locks->mutex);
    join_queue(lock, service->sandbox_locks, sandbox_id);
    while (holder_of(service->sandbox_locks, sandbox_id) != lock) {
        if (!clock_wait_until(&lock->turn, &service->sandbox_locks->mutex, deadline)) {
            leave_queue(lock);
            return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                              "earlier calls on this sandbox have taken over %d minutes; try again",
                              (int)(WAIT_TIMEOUT_MS / MINUTE_MS));
        }
    }
    return 0;
}

bool sandbox_try_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id)
{
    LOCKED(&service->sandbox_locks->mutex);
    if (holder_of(service->sandbox_locks, sandbox_id))
        return false;
    join_queue(lock, service->sandbox_locks, sandbox_id);
    return true;
}

void sandbox_unlock(struct sandbox_lock *lock)
{
    if (!lock->all)
        return;
    LOCKED(&lock->all->mutex);
    leave_queue(lock);
}
