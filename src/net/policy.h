/* policy.h: a sandbox's network policy, as tenants write it and as we keep and show it. */
#pragma once

#include "base/json.h"

#define POLICY_MAX_ENTRIES 1000       /* in each of the three lists */
#define POLICY_MAX_DOMAIN_BYTES 48000 /* all domains together */

/*
 * Checks a policy in the API's request form, and gives it in the response form:
 * {"mode": "allow-all" | "deny-all" | "custom", "allowedDomains"?, "allowedCIDRs"?, "deniedCIDRs"?}
 * The response form is accepted too. Anything wrong or unenforceable is a refusal that names it.
 */
int network_policy_parse(const json_t *request, json_t **out, struct err *e);
