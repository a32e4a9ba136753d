/* policy.h: a sandbox's network policy, as tenants write it and as we keep and show it. */
#pragma once

#include "base/json.h"

/*
 * Checks a policy in the API's request form, and gives it in the response form:
 * {"mode": "allow-all" | "deny-all" | "custom", "allowedDomains"?, "allowedCIDRs"?, "deniedCIDRs"?}
 * Anything wrong or unenforceable is a refusal that names it.
 */
int network_policy_parse(const json_t *request, json_t **out, struct err *e);
