#include "base/turns.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

static struct turn *earliest(const struct turn_queue *queue, const char *key)
{
    struct turn *found = NULL;
    for (struct turn *turn = queue->latest; turn; turn = turn->earlier)
        found = text_equal(turn->key, key) ? turn : found;
    return found;
}

static void leave(struct turn_queue *queue, struct turn *turn)
{
    struct turn **link = &queue->latest;
    while (*link != turn)
        link = &(*link)->earlier;
    *link = turn->earlier;
    pthread_cond_destroy(&turn->has_come);
    struct turn *next = earliest(queue, turn->key);
    if (next)
        pthread_cond_signal(&next->has_come);
}

bool turn_await(struct turn_queue *queue, struct turn *turn, const char *key, int64_t deadline)
{
    LOCKED(&queue->lock);
    *turn = (struct turn){.earlier = queue->latest, .has_come = PTHREAD_COND_INITIALIZER};
    TEXT_COPY(turn->key, key);
    queue->latest = turn;
    while (earliest(queue, turn->key) != turn) {
        if (!clock_wait_until(&turn->has_come, &queue->lock, deadline)) {
            leave(queue, turn);
            return false;
        }
    }
    return true;
}

void turn_end(struct turn_queue *queue, struct turn *turn)
{
    LOCKED(&queue->lock);
    leave(queue, turn);
}
