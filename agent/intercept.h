/*
 * intercept.h: the system calls that a container's filter hands to the agent.
 *
 *   sync               would flush every filesystem of the host, and wait for other tenants' disks
 *   sysinfo, and
 *   sched_getaffinity  would give the host's size
 *   chown              would fail for an id that a container lacks
 */
#pragma once

#include "base/err.h"

/* Takes the filter's listener. It starts two threads, with signals blocked. */
int intercept_start(int listener, struct err *e);
