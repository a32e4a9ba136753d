/* sandbox_rows.h: a sandbox's row, with the tags and ports that follow from its settings. */
#pragma once

#include "service/service.h"

#define err_unknown_sandbox(e, name) err_not_found(e, "this project has no sandbox %.128s", name)

/* Another project's sandbox is refused exactly as one that does not exist. */
int sandbox_find(struct service *service, const char *project, const char *name,
                 struct sandbox_row *out, struct err *e);
/* For a caller whose authority is over one sandbox, and names no project. Returns 1 or 0. */
int sandbox_find_by_id(struct service *service, const char *id, struct sandbox_row *out,
                       struct err *e);
/* Calls `visit` with the id and the `created_at` of each sandbox that runs, in any project. */
int sandboxes_each_running(struct service *service, db_visitor *visit, void *context,
                           struct err *e);
/* Refuses with -ENOENT if it has been deleted, even if its name is in use again. */
int sandbox_reload(struct service *service, struct sandbox_row *sandbox, struct err *e);

int sandbox_insert(struct transaction *transaction, const struct project_row *project,
                   const struct sandbox_row *sandbox, struct err *e);
int sandbox_save(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e);
int sandbox_erase(struct transaction *transaction, const struct sandbox_row *sandbox,
                  struct err *e);
