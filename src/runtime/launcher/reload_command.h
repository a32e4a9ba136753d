/*
 * reload_command.h: runs the installed daemon as root again, so that it can prepare a reload.
 *
 * Trust: the command, its environment, its directory and its mounts are all fixed at the setup,
 *        while the daemon is still as privileged as the launcher. Later the daemon can only say
 * when.
 */
#pragma once

#include "runtime/launcher/launcher.h"

/* Call it before the launcher leaves its directory and its mount namespace. */
int reload_command_keep(int command_fd, struct err *e);
/* Answers LAUNCHER_RUN, in a child. It returns only if the command cannot be run. */
int reload_command_run(const struct launcher *launcher, int socket);
