/* policy.h: what a sandbox may reach. */
#pragma once

#include "base/json.h"

#define POLICY_MAX_ENTRIES 1000       /* in each of the three lists */
#define POLICY_MAX_DOMAIN_BYTES 48000 /* all domains together */
#define POLICY_MAX_SECRETS 64

enum network_mode { NETWORK_DENY_ALL, NETWORK_ALLOW_ALL, NETWORK_CUSTOM };
enum policy_list { POLICY_DOMAINS, POLICY_ALLOWED, POLICY_DENIED, POLICY_LISTS };

/* Zeroed, it denies everything. It owns its JSON values, each of which may be NULL. */
struct network_policy {
    enum network_mode mode;
    json_t *lists[POLICY_LISTS];
    bool strict;     /* an allowed domain admits only TLS that names it */
    json_t *secrets; /* the names of those of the project's that are added to requests */
    /*
     * A request's rules (request_rules.h) are `open_rules` until the core has sealed them. Only the
     * sealed text is acted on. `rules` describes it, and holds no secret.
     */
    json_t *open_rules, *sealed_rules, *rules;
};

/* The core's own keys for the lists. */
extern const char *const policy_own_keys[POLICY_LISTS];

void network_policy_copy(struct network_policy *to, const struct network_policy *from);
void network_policy_clear(struct network_policy *policy);

/* Anything wrong or unenforceable is a refusal that names it. */
int network_policy_check(const struct network_policy *policy, struct err *e);

bool network_policy_needs_proxy(const struct network_policy *policy);

/*
 * These write and read {"mode", "strictDomains", "secrets", "rules"} and the lists, with a format's
 * own keys for those. Neither touches the open or the sealed rules.
 */
json_t *network_policy_to_json(const struct network_policy *policy,
                               const char *const keys[POLICY_LISTS]);
/* Returns false for a mode that is not deny-all, allow-all or custom. */
bool network_policy_from_json(const json_t *object, const char *const keys[POLICY_LISTS],
                              struct network_policy *out);
