/*
 * recovery.h: brings this host's rows and overlays back in line with what really runs.
 *
 * It goes only by the host's own rows and overlay headers. No guest's disk is mounted or searched.
 */
#pragma once

#include "service/service.h"

/*
 * Ends the sessions that have a row but no machine, makes snapshots of unsaved disks, and removes
 * overlays that no row names. It runs now, and then each minute for what has failed.
 */
int recovery_start(struct service *service, struct err *e);

/*
 * Ends a session that has a row but no machine. The caller holds its sandbox's lock. Returns 1 if
 * the session has now ended.
 */
int recovery_mend_session(struct service *service, struct session_row *session, struct err *e);
/* Removes the overlays that no row names. */
int recovery_remove_unnamed_disks(struct service *service, struct err *e);

/* Has the watch end any session whose row another host has ended or deleted. */
int recovery_disown_strays(struct service *service, struct err *e);
/* Ends the rows of a lost host's sessions, and gives up its disks. */
int recovery_end_sessions_of(struct transaction *transaction, const char *node, struct err *e);
