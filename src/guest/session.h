/* session.h: what the host knows of the session that a guest runs. */
#pragma once

#include <limits.h>

#include "guest/command_log.h"
#include "guest/tickets.h"

const char *guest_session_id(const struct guest *guest);

struct tickets *guest_tickets(struct guest *guest);
struct watchers *guest_watchers(struct guest *guest);
/* Adds OPEN_AS_ROOT to a task's flags, or refuses. */
int guest_grant_sudo(const struct guest *guest, unsigned *flags, struct err *e);

/* Refuses a user other than the session's own, which "" also names, where it would refuse sudo. */
int guest_check_user(const struct guest *guest, const char *user, struct err *e);

/* Whether the path is "~", or begins with "~/". */
bool path_is_in_home(const char *path);
/* As guest_resolve_path, but for a task with a `user`, a directory in its home stays as it is. */
int guest_resolve_directory(const struct guest *guest, const char *user, const char *cwd,
                            char out[static PATH_MAX], struct err *e);
/*
 * Joins `path` to `cwd`, and that to the session's directory, where they are relative; either may
 * be NULL. The result means something only inside the guest.
 */
int guest_resolve_path(const struct guest *guest, const char *cwd, const char *path,
                       char out[static PATH_MAX], struct err *e);
