/*
 * recovery.h: brings this host's rows and overlays back in line with what really runs.
 *
 * It goes only by the host's own rows and overlay headers. No guest's disk is mounted or searched.
 */
#pragma once

#include "service/service.h"

/*
 * Ends the sessions that have a row but no machine, makes snapshots of kept disks, and removes
 * overlays that no row names. Runs at each start, and now and then for what failed.
 */
int recovery_run(struct service *service, struct err *e);

/* At the sandbox's gate: the first of those steps for one session. Returns 1 if it was needed. */
int recovery_mend_session(struct service *service, struct session_row *session, struct err *e);
/* The last of those steps alone. */
int recovery_remove_unnamed_disks(struct service *service, struct err *e);
