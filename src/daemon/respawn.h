/*
 * respawn.h: `serve --respawn`, a parent that starts the daemon again after a crash.
 *
 * systemd ends all of a service's processes when the main one dies, and cannot start another main
 * process while the service's cgroup has children. So the main process is this parent, which does
 * too little to crash. It keeps its privileges, and passes on signals to the daemon.
 *
 * Trust: the daemon's messages go on to systemd as they are. They decide only whether the daemon is
 *        started again.
 */
#pragma once

#include <sys/types.h>

#include "command/command.h"

/* The daemon's end of the socket on which its parent takes the messages for systemd. */
enum { RESPAWNER_SOCKET_FD = 3 };

/* Returns the exit status of the last daemon. */
int respawner_run(const struct call *call, struct err *e);
/* Returns the process id of the parent that gave this call, or 0. */
pid_t respawner_pid(const struct call *call);
