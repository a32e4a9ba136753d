/* trust.h: has the guest's programs trust the authority of the host's proxy. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/*
 * `on_disk` adds it to the system's own list too, for programs that do not get our variables: those
 * that run already, or under sudo.
 */
int trust_install(const char *authority, bool on_disk, struct err *e);
/* Sets the variables that name the list, once there is one. */
void trust_set_variables(void);
