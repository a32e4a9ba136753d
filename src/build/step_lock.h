/*
 * step_lock.h: lets one build on this host at a time take a step, so that the others find it
 * cached.
 *
 * Without this, a hundred builds that start together would each store their common base.
 */
#pragma once

#include "build/state.h"

struct step_lock {
    struct service *service; /* NULL unless it is held */
    const char *project, *key;
    struct step_lock *next;
};

int step_locks_open(struct service *service, struct err *e);

/* Waits for as long as the build may. `key` must last until the release. */
int step_lock_take(struct step_lock *lock, struct build *build, const char *key, struct err *e);
void step_lock_release(struct step_lock *lock);
