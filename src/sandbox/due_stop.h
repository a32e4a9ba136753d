/* due_stop.h: the second half of a stop that the host has begun by itself, as at a timeout. */
#pragma once

#include "service/service.h"

/*
 * Finishes the stop of a session that the host has told to halt, and returns whether there was one.
 * Whoever next holds the sandbox's lock does this, so the stop never has to win the lock for
 * itself.
 */
bool stop_if_halting(struct service *service, const char *session_id);
