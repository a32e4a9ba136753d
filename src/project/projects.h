/* projects.h: the tenants, each with a data key of its own. */
#pragma once

#include "service/service.h"

/* `limits` may be NULL. Refuses with -EEXIST if the name is taken. */
int project_create(struct service *service, const char *name, const json_t *limits,
                   struct project_row *out, struct err *e);
/* By id or by name. Refuses with -ENOENT. */
int project_find(struct service *service, const char *name, struct project_row *out, struct err *e);
/* False if that cannot be found out. */
bool project_is_deleted(struct service *service, const char *id);
int project_set_limits(struct service *service, const char *name, const json_t *limits,
                       struct project_row *out, struct err *e);

/* Destroys its data key, then its sandboxes, snapshots, tokens and logs. There is no way back. */
int project_delete(struct service *service, const char *name, struct project_row *out,
                   struct err *e);

/* New master and signing keys, and a new data key for each project. Old snapshots stay readable. */
int projects_rotate_keys(struct service *service, size_t *rotated, struct err *e);
