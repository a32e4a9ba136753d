/*
 * takeover.h: sessions that outlive their daemon, and the next daemon's way back to them.
 *
 * A session's supervisor holds a copy of each descriptor that the daemon has for it. So its guest
 * and its disk servers see no hang-up when the daemon goes, and the next one finds all of them
 * there.
 *
 * Trust: a session goes on only if its row says that it runs on this host, and the launcher has a
 *        machine for it. Any other machine is ended, and any other row is left to recovery. No
 * guest and no disk server is asked whose it is.
 */
#pragma once

#include "sandbox/live.h"

/*
 * Call it once the session has all its parts and is ready, and its supervisor knows its deadline.
 */
int takeover_prepare(struct live_session *live, struct err *e);
/* Call it after the host has joined, and before recovery or any start. */
int takeover_run(struct service *service, struct err *e);
