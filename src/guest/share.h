/*
 * share.h: a host's pool of connections into guests, shared fairly among projects.
 *
 * A project may take a place only while it holds fewer than remain free. So one project can hold
 * half of the pool, the next a quarter, and a project that holds none finds one.
 *
 * Threads: safe to share.
 */
#pragma once

#include "base/scope.h"

struct share_pool {
    pthread_mutex_t lock;
    unsigned free;
    struct share *shares; /* of the projects that hold any place */
};

#define SHARE_POOL(places)                                                                         \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .free = (places)                                        \
    }

/* Takes one place. NULL if the project holds its whole share, or if memory ran out. */
struct share *share_take(struct share_pool *pool, const char *project);
void share_give_back(struct share *share);
DEFINE_DROP(struct share *, share_give_back)
