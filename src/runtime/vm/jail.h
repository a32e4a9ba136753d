/*
 * jail.h: confines QEMU, so that a guest that takes it over has gained little.
 *
 * Always: no new privileges, Landlock where the kernel has it, and a list of allowed system calls
 * on top of QEMU's own filter. As root also: a uid of its own, no network, no sight of other
 * processes, and a root directory with only the system's libraries and a few devices. So QEMU has
 * to lie under /usr.
 */
#pragma once

#include "runtime/launcher/supervisor.h"

struct jail {
    const struct supervisor *supervisor;
    pid_t supervisor_pid;
    enum start_mode mode; /* unless it is cold, standard input is the file of the memory */
};

/* This is the `confine` hook of a child_spec, with a struct jail as its context. */
int jail_enter(const void *jail, struct err *e);
