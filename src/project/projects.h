/* projects.h: the tenants, each with a data key of its own. */
#pragma once

#include "records/page.h"
#include "service/service.h"

/* `limits` may be NULL. Refuses with -EEXIST if the name is taken. */
int project_create(struct service *service, const char *name, const json_t *limits,
                   struct project_row *out, struct err *e);
/* By id or by name. Refuses with -ENOENT. */
int project_find(struct service *service, const char *name, struct project_row *out, struct err *e);
/* Returns false if the database cannot say. */
bool project_is_deleted(struct service *service, const char *id);
int project_set_limits(struct service *service, const char *name, const json_t *limits,
                       struct project_row *out, struct err *e);

/* Visits a page of the projects that have not been deleted. */
int projects_list(struct service *service, const struct page_request *page, struct buf *next,
                  struct err *e);

/* New master and signing keys, and a new data key for each project. Old snapshots stay readable. */
int projects_rotate_keys(struct service *service, size_t *rotated, struct err *e);
