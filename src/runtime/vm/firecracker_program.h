/* firecracker_program.h: the operator's Firecracker, and whether this host can run it. */
#pragma once

#include <limits.h>

#include "base/err.h"

#define FIRECRACKER_VERSION_FOLLOWS "Firecracker v"

/*
 * These refuse a program that is not fit for the jail. The path may be a link, and it or the file
 * may be replaced at any time, so each start checks anew.
 */
int firecracker_find(char path[static PATH_MAX], struct err *e);
int firecracker_open_program(const char *program, struct err *e);

/* These say what is wrong, and what to do about it. */
int firecracker_check_version(const char *program, const char *version, struct err *e);
int firecracker_check_program(struct err *e);
int firecracker_check_root(struct err *e);
/* Checks all that the driver needs, except the guests' kernel. */
int firecracker_check_host(struct err *e);
