/*
 * signals.h: wakes this process's readers when a transaction that concerns them has committed.
 *
 * A signal says only that it is worth reading again. Other hosts' transactions send none.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/id.h"

/* Zeroed, it is ready for use. */
struct signal_board {
    pthread_mutex_t lock;
    LIST_HEAD(, subscription) subscriptions;
};

/* It starts zeroed, and must not move while it is on a board. */
struct subscription {
    struct signal_board *board;
    LIST_ENTRY(subscription) link;
    char topic[ID_SIZE];
    pthread_cond_t changed;
    bool is_signalled;
};

/* Returns false, and does nothing, if the topic has `limit` subscriptions already. */
bool subscription_begin(struct subscription *subscription, struct signal_board *board,
                        const char *topic, size_t limit);
/* Waits until a steady-clock deadline. Returns whether a signal has come since the last call. */
bool subscription_wait(struct subscription *subscription, int64_t deadline);
/* Does nothing if it has not begun. */
void subscription_end(struct subscription *subscription);

void signal_send(struct signal_board *board, const char *topic);
