/* firecracker_program.h: the operator's Firecracker, and whether this host can run it. */
#pragma once

#include <limits.h>

#include "base/err.h"

#define FIRECRACKER_VERSION_FOLLOWS "Firecracker v"

/* Gives its path with no links in it. */
int firecracker_find(char path[static PATH_MAX], struct err *e);
/* These say what is wrong, and what to do about it. */
int firecracker_check_program(struct err *e);
int firecracker_check_root(struct err *e);
/* Checks all that the driver needs, except the guests' kernel. */
int firecracker_check_host(struct err *e);
