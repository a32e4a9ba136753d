/* boot.h: the machine's side of a start: check the source, serve the disk, reach the agent. */
#pragma once

#include "sandbox/live.h"

/* Fills in the live session's parts and the row's `cwd`. After a failure, live_remove frees them.
 */
int boot_session(struct live_session *live, struct session_row *session, const json_t *settings,
                 const json_t *fetch, struct err *e);

/* Refuses a disk that this host's runtime may not mount, or that is past the project's quota. */
int boot_check_source(struct service *service, const struct project_row *project,
                      const struct source *source, struct err *e);
/* Turns a failure of machine_start into what the tenant is told. */
int boot_explain_mount_failure(const struct source *source, struct err *e);

/* The refusal for `what`, a disk that the host's own kernel must not parse. */
int boot_refuse_guest_written(const char *what, struct err *e);
