/* policy.h: what a sandbox may reach. */
#pragma once

#include "base/json.h"

#define POLICY_MAX_ENTRIES 1000       /* in each of the three lists */
#define POLICY_MAX_DOMAIN_BYTES 48000 /* all domains together */

enum network_mode { NETWORK_DENY_ALL, NETWORK_ALLOW_ALL, NETWORK_CUSTOM };
enum policy_list { POLICY_DOMAINS, POLICY_ALLOWED, POLICY_DENIED, POLICY_LISTS };

/* Zeroed, it denies everything. It owns its lists of strings, each of which may be NULL. */
struct network_policy {
    enum network_mode mode;
    json_t *lists[POLICY_LISTS];
};

void network_policy_copy(struct network_policy *to, const struct network_policy *from);
void network_policy_clear(struct network_policy *policy);

/* Anything wrong or unenforceable is a refusal that names it. */
int network_policy_check(const struct network_policy *policy, struct err *e);

/* These write and read {"mode": ..., key: list, ...}, with a format's own keys for the lists. */
json_t *network_policy_to_json(const struct network_policy *policy,
                               const char *const keys[POLICY_LISTS]);
/* Returns false for a mode that is not deny-all, allow-all or custom. */
bool network_policy_from_json(const json_t *object, const char *const keys[POLICY_LISTS],
                              struct network_policy *out);
