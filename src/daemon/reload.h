/*
 * reload.h: on SIGHUP the daemon becomes the installed program, with the settings as they are now.
 *
 * It keeps its process id and its listening sockets. To the service the exec is the same as a
 * crash, after which the successor takes the running sandboxes over. handover.h names the parties.
 */
#pragma once

#include "daemon/daemon.h"

/*
 * Returns only if the reload is refused, which it logs, or if a signal asks the daemon to stop.
 * After a refusal the daemon serves as before.
 */
void reload_daemon(struct daemon *daemon);

/* All that the preparer does. Returns its exit status. */
int reload_prepare(const struct call *call, struct err *e);

bool reload_is_successor(void);
/* Does for the successor what planning and the privileged stage do for a first start. */
int reload_succeed(struct daemon *daemon, const struct call *call, struct err *e);
/* Reaps those that have ended of the children that the successor's predecessors started. */
void reload_reap_children(struct daemon *daemon);
