/* admission.h: whether one more sandbox may start: the project's quotas, then this host's room. */
#pragma once

#include "service/service.h"

int admissions_open(struct service *service, struct err *e);

/* This is only a forecast, for a refusal ahead of costly work. */
int admission_check(struct service *service, const struct project_row *project, int64_t vcpus,
                    int64_t memory_mb, struct err *e);

/* A start's hold on this host's room, until its transaction has ended. It begins as zeros. */
struct admission {
    struct admission_list *list;
    struct admission *earlier;
    int64_t memory_mb;
};

/* This is binding inside the transaction that records the start. admission_end always follows. */
int admission_begin(struct admission *admission, struct service *service,
                    const struct project_row *project, int64_t vcpus, int64_t memory_mb,
                    struct err *e);
void admission_end(struct admission *admission);

/* Refuses with -EAGAIN, saying why, unless this host can start sandboxes now. */
int admission_check_ready(struct service *service, struct err *e);

/* Refuses with -EDQUOT once the project's snapshots fill their quota. */
int admission_check_store(struct service *service, const char *project, struct err *e);
