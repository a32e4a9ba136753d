/* run_request.h: the body of a request for a clean run. */
#pragma once

#include "cleanrun/plan.h"

/* Every failure is a refusal. Call plan_free even then. */
int run_request_read(json_t *body, struct run_plan *out, struct err *e);
