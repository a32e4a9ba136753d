/* build_request.h: the options of a build and of a pull, read into the core's type. */
#pragma once

#include "build/request.h"

/* Every failure is a refusal. Free the result after one too. */
int build_request_read(json_t *options, struct build_request *out, struct err *e);
int pull_request_read(json_t *options, struct build_request *out, struct err *e);
