/* admission.h: whether one more sandbox may start: the project's quotas, then this host's room. */
#pragma once

#include "service/service.h"

/* In the transaction that records the start, so that two starts cannot share the last place. */
int admission_check(struct service *service, const struct project_row *project, int64_t vcpus,
                    int64_t memory_mb, struct err *e);

/* Refuses with -EAGAIN while the data directory is too full for a sandbox to start. */
int admission_check_space(struct service *service, struct err *e);

/* Refuses with -EDQUOT once the project's snapshots fill their quota. */
int admission_check_store(struct service *service, const char *project, struct err *e);
