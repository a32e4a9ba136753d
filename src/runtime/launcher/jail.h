/*
 * jail.h: starts QEMU so that a guest that takes it over has gained little.
 *
 * Always: no new privileges, Landlock where the kernel has it, a system call filter on top of
 * QEMU's own, and no descriptors but those given.
 * As root also: a uid of its own, the machine's cgroup, no network, no sight of other processes,
 * and a root directory with only the system's libraries and a few devices.
 */
#pragma once

#include "runtime/launcher/keeper.h"

struct jail_spec {
    const char *const *argv;
    const int *fds; /* become 0, 1, 2, ...; -1 leaves a number unused */
    size_t fd_count;
    bool stdin_is_memory;
};

/* If the jail cannot be built, the process says why on its standard error and exits. */
int jail_start(struct keeper *k, const struct jail_spec *spec, struct err *e);
