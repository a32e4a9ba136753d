/*
 * wake.h: visits that wait for their sandbox to start.
 *
 * The first visit to a sleeping sandbox resumes it, as one request of its project. Those that come
 * meanwhile are held, and share its outcome.
 *
 * Trust:   a visitor may be anyone who has the URL, and the token if the port is private.
 * Threads: safe to share.
 */
#pragma once

#include "sandbox/ports.h"

enum { MAX_HELD_VISITS = 128 };

/* Whether the sandbox has no session here that is ready for the visit. */
bool wake_is_needed(struct service *service, const struct port_target *target);

struct visitor {
    void *state;
    bool (*pause)(void *state); /* waits a moment, and returns false if the visitor has left */
};

/* Returns once the sandbox is ready, here or on another host. -EMFILE if too many are waiting. */
int wake_for_visit(struct service *service, const struct port_target *target,
                   const struct visitor *visitor, struct err *e);
