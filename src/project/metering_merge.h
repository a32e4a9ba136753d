/*
 * metering_merge.h: keeps the metering small, by merging old rows. No project's total changes.
 *
 * Both functions work in short transactions, and return early when the service is closing.
 */
#pragma once

#include "service/service.h"

/* Merges old minutes into hours, and drops the tags of projects that were deleted as long ago. */
int metering_merge_old(struct service *service, int64_t now, struct err *e);
/* Drops the tags of a project's oldest rows, if it has too many. */
int metering_merge_excess(struct service *service, const char *project, struct err *e);
