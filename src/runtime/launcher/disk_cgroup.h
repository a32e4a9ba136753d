/*
 * disk_cgroup.h: the cgroup that bounds a machine's disk servers.
 *
 * It lies beside the guest's and not within it, because a disk server must outlive its guest to
 * store the last snapshot. Its memory limit only makes the kernel drop cached pages: nothing in it
 * is ever killed for lack of memory.
 *
 * Trust: the daemon names a server by a pidfd, and only one of its own children is accepted.
 */
#pragma once

#include "runtime/launcher/launcher.h"

int disk_cgroup_limit(const struct cgroup *cgroup, const struct machine_shape *shape,
                      struct err *e);
/* Lets the servers use every processor, or again only as many as the machine has. */
int disk_cgroup_boost(const struct cgroup *cgroup, const struct machine_shape *shape, bool boost,
                      struct err *e);
/* Removes the limits, once the guest has ended and can cause no more work. */
int disk_cgroup_lift(const struct cgroup *cgroup, struct err *e);

/* A child of the launcher calls this, because a supervisor's pid namespace hides the server. */
int disk_cgroup_adopt(const struct launcher *launcher, const struct cgroup *cgroup, int pidfd,
                      struct err *e);
