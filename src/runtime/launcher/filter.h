/* filter.h: the system calls that a container may make. */
#pragma once

#include <seccomp.h>

#include "base/err.h"
#include "base/scope.h"

DEFINE_DROP(scmp_filter_ctx, seccomp_release)

/* Adds a rule for each name in a list with spaces, except those that libseccomp does not know here.
 */
int filter_add_all(scmp_filter_ctx filter, uint32_t action, const char *names);

/*
 * Compiles the filter once for all containers, and returns a file that holds the BPF program.
 * The agent installs it when it has mounted the disk, before any tenant's code runs. So it can
 * forbid mounting, which a filter that the OCI runtime installs could not.
 */
int filter_compile(struct err *e);
