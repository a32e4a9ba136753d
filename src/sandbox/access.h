/*
 * access.h: how a request reaches a session's guest and its command logs.
 *
 * Another project's session is refused exactly as one that does not exist.
 */
#pragma once

#include "guest/guest.h"

struct service;
struct live_session;

/*
 * Holds a running session, so that its guest stays valid. Holding never delays a stop: the guest's
 * calls then fail. Refuses with -ENOENT, -ESTALE (stopped), -EBUSY (stopping or snapshotting) or
 * -EEXIST (exclusive).
 */
int session_hold(struct service *service, const char *project, const char *session_id,
                 struct live_session **out, struct err *e);
void session_release(struct live_session *session);
DEFINE_DROP(struct live_session *, session_release)

struct guest *session_guest(struct live_session *session);

/*
 * The log directory of a session in any state. Returns the descriptor. Refuses with -ENOENT, or
 * with -ESTALE once the logs have been cleared away.
 */
int session_open_logs(struct service *service, const char *project, const char *session_id,
                      struct err *e);
