#include "net/policy.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "net/cidr.h"
#include "net/domain.h"

#define QUOTED_SIZE 96
#define QUOTE(text) text_escape((char[QUOTED_SIZE]){0}, QUOTED_SIZE, text, strlen(text))
static const char *const modes[] = {[NETWORK_DENY_ALL] = "deny-all",
                                    [NETWORK_ALLOW_ALL] = "allow-all",
                                    [NETWORK_CUSTOM] = "custom"};

const char *const policy_own_keys[] = {"domains", "allowed", "denied"};

static int check_domains(const json_t *domains, struct err *e)
{
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(domains); i++) {
        const char *domain = json_string_value(json_array_get(domains, i));
        struct range range;
        if (cidr_parse(domain, &range) != CIDR_MALFORMED)
            return err_refuse(e, -EINVAL, REFUSED_ADDRESS_AS_DOMAIN,
                              "network policy: `%s` is an address; put it in `allowed`", domain);
        if (!domain_pattern_is_valid(domain))
            return err_bad_request(e,
                                   "network policy: `%s` is not a domain such as `example.com`, "
                                   "`*.example.com`, `api.*.example.com` or `*` (in ASCII, with no "
                                   "scheme, port or path)",
                                   QUOTE(domain));
        total += strlen(domain);
    }
    if (total > POLICY_MAX_DOMAIN_BYTES)
        return err_bad_request(e, "network policy: the domains take %zu bytes; the limit is %d",
                               total, POLICY_MAX_DOMAIN_BYTES);
    return 0;
}

/* Sandboxes have no IPv6: denying some of it holds, and allowing some would be a false promise. */
static int check_cidrs(const json_t *cidrs, bool allowing, struct err *e)
{
    for (size_t i = 0; i < json_array_size(cidrs); i++) {
        const char *cidr = json_string_value(json_array_get(cidrs, i));
        struct range range;
        enum cidr_kind kind = cidr_parse(cidr, &range);
        if (kind == CIDR_MALFORMED)
            return err_bad_request(e, "network policy: `%s` is not a CIDR such as `203.0.113.0/24`",
                                   QUOTE(cidr));
        if (kind == CIDR_IPV6 && allowing)
            return err_bad_request(e, "network policy: cannot allow `%s`: sandboxes have no IPv6",
                                   cidr);
    }
    return 0;
}

int network_policy_check(const struct network_policy *policy, struct err *e)
{
    for (size_t i = 0; i < POLICY_LISTS; i++) {
        if (policy->mode != NETWORK_CUSTOM && json_array_size(policy->lists[i]) > 0)
            return err_bad_request(e, "network policy: mode %s takes no domains or CIDRs",
                                   modes[policy->mode]);
    }
    if (policy->mode != NETWORK_CUSTOM && (policy->strict || policy->rules))
        return err_bad_request(e, "network policy: mode %s takes no rules and no `strictDomains`",
                               modes[policy->mode]);
    if (check_domains(policy->lists[POLICY_DOMAINS], e) < 0 ||
        check_cidrs(policy->lists[POLICY_ALLOWED], true, e) < 0)
        return err_code(e);
    return check_cidrs(policy->lists[POLICY_DENIED], false, e);
}

bool network_policy_needs_proxy(const struct network_policy *policy)
{
    return policy->secrets || policy->rules || policy->sealed_rules || policy->strict;
}

static void replace(json_t **member, json_t *value)
{
    json_t *earlier = *member;
    *member = json_incref(value);
    json_decref(earlier);
}

void network_policy_copy(struct network_policy *to, const struct network_policy *from)
{
    to->mode = from->mode;
    to->strict = from->strict;
    for (size_t i = 0; i < POLICY_LISTS; i++)
        replace(&to->lists[i], from->lists[i]);
    replace(&to->secrets, from->secrets);
    replace(&to->open_rules, from->open_rules);
    replace(&to->sealed_rules, from->sealed_rules);
    replace(&to->rules, from->rules);
}

void network_policy_clear(struct network_policy *policy)
{
    network_policy_copy(policy, &(struct network_policy){0});
}

json_t *network_policy_to_json(const struct network_policy *policy,
                               const char *const keys[POLICY_LISTS])
{
    return json_pack("{ss sO* sO* sO* so* sO* sO*}", "mode", modes[policy->mode], keys[0],
                     policy->lists[0], keys[1], policy->lists[1], keys[2], policy->lists[2],
                     "strictDomains", policy->strict ? json_true() : NULL, "secrets",
                     policy->secrets, "rules", policy->rules);
}

bool network_policy_from_json(const json_t *object, const char *const keys[POLICY_LISTS],
                              struct network_policy *out)
{
    for (size_t i = 0; i < POLICY_LISTS; i++)
        out->lists[i] = json_incref(json_object_get(object, keys[i]));
    out->strict = json_flag(object, "strictDomains");
    out->secrets = json_incref(json_object_get(object, "secrets"));
    out->rules = json_incref(json_object_get(object, "rules"));
    for (out->mode = 0; out->mode < COUNT_OF(modes); out->mode++) {
        if (text_equal(json_text(object, "mode"), modes[out->mode]))
            return true;
    }
    return false;
}
