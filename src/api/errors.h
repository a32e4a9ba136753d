/* errors.h: the error shape {"error": {"code", "message"}}. */
#pragma once

#include "api/route.h"

/* Fills in a failure's usual status and code. A refusal's code is its name, in lower case. */
void describe_error(const struct err *failure, struct api_error *out);
void reply_json_error(struct request *request, const struct api_error *error);
