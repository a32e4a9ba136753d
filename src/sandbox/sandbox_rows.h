/*
 * sandbox_rows.h: a sandbox's row, with the tags and routes that follow from its settings.
 *
 * The writing functions run in a transaction.
 */
#pragma once

#include "service/service.h"

/* Another project's sandbox is refused exactly as one that does not exist. */
int sandbox_find(struct service *service, const char *project, const char *name,
                 struct sandbox_row *out, struct err *e);
/* Refuses with -ENOENT if it has been deleted, even if its name is in use again. */
int sandbox_reload(struct service *service, struct sandbox_row *sandbox, struct err *e);

int sandbox_insert(struct service *service, const struct project_row *project,
                   const struct sandbox_row *sandbox, struct err *e);
int sandbox_save(struct service *service, const struct sandbox_row *sandbox, struct err *e);
int sandbox_erase(struct service *service, const struct sandbox_row *sandbox, struct err *e);
