/* project_removal.h: deletes a project, with all that it runs and stores. */
#pragma once

#include "service/service.h"

/* Destroys its data key, then its sandboxes, snapshots, tokens and logs. There is no way back. */
int project_delete(struct service *service, const char *name, struct project_row *out,
                   struct err *e);
