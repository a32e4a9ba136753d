#include "records/signals.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

bool subscription_begin(struct subscription *subscription, struct signal_board *board,
                        const char *topic, size_t limit)
{
    size_t count = 0;
    LOCKED(&board->lock);
    for (const struct subscription *other = LIST_FIRST(&board->subscriptions); other;
         other = LIST_NEXT(other, link))
        count += text_equal(other->topic, topic);
    if (count >= limit)
        return false;
    subscription->board = board;
    TEXT_COPY(subscription->topic, topic);
    LIST_INSERT_HEAD(&board->subscriptions, subscription, link);
    return true;
}

bool subscription_wait(struct subscription *subscription, int64_t deadline)
{
    LOCKED(&subscription->board->lock);
    while (!subscription->is_signalled) {
        if (!clock_wait_until(&subscription->changed, &subscription->board->lock, deadline))
            return false;
    }
    subscription->is_signalled = false;
    return true;
}

void subscription_end(struct subscription *subscription)
{
    struct signal_board *board = TAKE(subscription->board);
    if (!board)
        return;
    LOCKED(&board->lock);
    LIST_REMOVE(subscription, link);
}

void signal_send(struct signal_board *board, const char *topic)
{
    LOCKED(&board->lock);
    for (struct subscription *each = LIST_FIRST(&board->subscriptions); each;
         each = LIST_NEXT(each, link)) {
        if (!text_equal(each->topic, topic))
            continue;
        each->is_signalled = true;
        pthread_cond_signal(&each->changed);
    }
}
