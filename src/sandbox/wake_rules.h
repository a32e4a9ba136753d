/* wake_rules.h: whether a visit may start a sandbox. The records decide, so all hosts agree. */
#pragma once

#include "service/service.h"

/*
 * Refuses with -ESTALE if the tenant or the operator does not want it, and with -EAGAIN for a while
 * after starts that failed. That wait doubles with each failure in a row.
 */
int wake_check_allowed(struct service *service, const struct sandbox_row *sandbox, struct err *e);
