/*
 * sandbox_lock.h: one lifecycle operation at a time for each sandbox on this host.
 *
 * Starting, stopping, snapshotting, updating and deleting all take the sandbox's lock. Commands and
 * file transfers do not. Between hosts, transactions on the session's row do the same job.
 * Operations get the lock in the order of their arrival, so one that repeats cannot starve another.
 *
 * A drive's unsaved disk belongs to no sandbox, so it has a lock of the same kind under its own id.
 * That one is taken after a sandbox's, and one at a time.
 */
#pragma once

#include "base/turns.h"
#include "service/service.h"

struct sandbox_lock {
    struct turn_queue *all; /* NULL unless it is held */
    struct turn turn;
};

int sandbox_locks_open(struct service *service, struct err *e);

/* Refuses with -EDQUOT if the operations ahead of it take longer than a client would wait. */
int sandbox_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id,
                 struct err *e);
bool sandbox_try_lock(struct sandbox_lock *lock, struct service *service, const char *sandbox_id);
void sandbox_unlock(struct sandbox_lock *lock);
#define AUTO_UNLOCK AUTO(sandbox_unlock)
