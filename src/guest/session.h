/* session.h: what the host knows of the session that a guest runs. */
#pragma once

#include <limits.h>

#include "guest/command_log.h"
#include "guest/tickets.h"

const char *guest_session_id(const struct guest *guest);

struct tickets *guest_tickets(struct guest *guest);
/* Adds OPEN_AS_ROOT to a task's flags, or refuses. */
int guest_grant_sudo(const struct guest *guest, unsigned *flags, struct err *e);

/*
 * Joins `path` to `cwd`, and that to the session's directory, where they are relative; either may
 * be NULL. The result means something only inside the guest.
 */
int guest_resolve_path(const struct guest *guest, const char *cwd, const char *path,
                       char out[static PATH_MAX], struct err *e);
