/* build_request.h: the body that starts a template's build, as the builder's recipe. */
#pragma once

#include "api/route.h"
#include "build/request.h"

/* Free `out` after a failure too. It refuses a copy whose files this host does not have. */
int e2b_read_build(const struct request *request, struct build_request *out, struct err *e);
