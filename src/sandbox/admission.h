/* admission.h: whether one more sandbox may start: the project's quotas, then this host's room. */
#pragma once

#include "service/service.h"

/* The result is binding only inside the transaction that records the start. */
int admission_check(struct service *service, const struct project_row *project, int64_t vcpus,
                    int64_t memory_mb, struct err *e);

/* Refuses with -EAGAIN, saying why, unless this host can start sandboxes now. */
int admission_check_ready(struct service *service, struct err *e);

/* Refuses with -EDQUOT once the project's snapshots fill their quota. */
int admission_check_store(struct service *service, const char *project, struct err *e);
