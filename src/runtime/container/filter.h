/* filter.h: the system calls that a container may make. */
#pragma once

#include "base/err.h"

/*
 * Compiles the filter once for all containers, and returns a file that holds the BPF program.
 * The agent installs it when it has mounted the disk, before any tenant's code runs. So it can
 * forbid mounting, which a filter from the container's start could not.
 */
int filter_compile(struct err *e);
