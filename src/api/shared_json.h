/* shared_json.h: the pieces of JSON that more than one API shows. */
#pragma once

#include "api/route.h"

/* These two set a member unless the value is 0 or "". */
void json_set_number(json_t *object, const char *key, int64_t value);
void json_set_text(json_t *object, const char *key, const char *value);

struct usage_sample;
json_t *usage_sample_json(const struct usage_sample *sample);
/* The same, from a running session's row. */
json_t *session_usage_json(const struct session_row *session);

/* `row` is a struct project_row. */
json_t *project_json(const void *row);
/* Replies with the project, its limits and its usage. */
int reply_with_quotas(struct request *request, const struct project_row *project, struct err *e);
