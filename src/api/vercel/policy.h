/* policy.h: a network policy, as Vercel's clients write it and as they are shown it. */
#pragma once

#include "net/policy.h"

/* Takes the request form or the response form. Clear `out` after a refusal too. */
int vercel_read_policy(const json_t *request, struct network_policy *out, struct err *e);
json_t *vercel_policy_json(const struct network_policy *policy);
