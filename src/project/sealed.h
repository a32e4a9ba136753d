/*
 * sealed.h: JSON values that the records hold for a project, and that only the daemon can read.
 *
 * Trust: a text opens only for the project and the purpose that it was sealed for, and never again
 *        once the project is deleted.
 */
#pragma once

#include "service/service.h"

/* Appends the text. */
int project_seal(struct service *service, const struct project_row *project, const char *purpose,
                 const json_t *value, struct buf *out, struct err *e);
/* Fails with -EBADMSG for a text that was altered or moved. */
int project_unseal(struct service *service, const struct project_row *project, const char *purpose,
                   const char *text, json_t **out, struct err *e);
