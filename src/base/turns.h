/*
 * turns.h: threads that give the same key have their turns one at a time, in the order of arrival.
 *
 * Threads: safe to share.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/id.h"

/* It belongs to one thread, and stays where it is until turn_end. */
struct turn {
    struct turn *earlier;
    pthread_cond_t has_come;
    char key[ID_SIZE];
};

/* Zeros are an empty queue. */
struct turn_queue {
    pthread_mutex_t lock;
    struct turn *latest;
};

/* Returns false, with nothing to end, if it would have to wait beyond the steady-clock deadline. */
bool turn_await(struct turn_queue *queue, struct turn *turn, const char *key, int64_t deadline);
void turn_end(struct turn_queue *queue, struct turn *turn);
