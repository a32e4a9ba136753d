#include "net/policy.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "net/cidr.h"
#include "net/domain.h"

#define QUOTED_SIZE 96
#define QUOTE(text) text_escape((char[QUOTED_SIZE]){0}, QUOTED_SIZE, text, strlen(text))
#define LIST_FIELD(name)                                                                           \
    {                                                                                              \
        name, FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES                                           \
    }

/* The lists are borrowed from the request, and each may be NULL. */
struct lists {
    json_t *domains, *allowed, *denied;
};

static int refuse_rules(const char *subject, struct err *e)
{
    return err_bad_request(e,
                           "network policy: the rules for `%s` (transform, forwardURL, response) "
                           "need TLS interception, which Firsthand does not do",
                           QUOTE(subject));
}

/* `allow` as a map from domain to rules is fine so long as it holds no rule. */
static int domains_of_map(json_t *map, json_t *domains, struct err *e)
{
    const char *domain;
    json_t *rules;
    json_object_foreach (map, domain, rules) {
        if (!json_is_array(rules))
            return err_bad_request(e, "network policy: `%s` must have a list of rules",
                                   QUOTE(domain));
        if (json_array_size(rules) > 0)
            return refuse_rules(domain, e);
        if (json_array_append_new(domains, json_string(domain)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int read_request_form(json_t *policy, struct lists *out, struct err *e)
{
    static const struct field fields[] = {
        LIST_FIELD("allow"), {"subnets", .type = FIELD_OBJECT}, {0}};
    static const struct field subnet_fields[] = {LIST_FIELD("allow"), LIST_FIELD("deny"), {0}};
    json_t *allow = json_object_get(policy, "allow"), *subnets = json_object_get(policy, "subnets");
    if (json_is_object(allow)) {
        AUTO_JSON json_t *domains = json_array();
        if (domains_of_map(allow, domains, e) < 0)
            return err_code(e);
        if (json_object_set(policy, "allow", domains) < 0)
            return err_no_memory(e);
    }
    if (fields_check(policy, fields, "networkPolicy", e) < 0 ||
        (subnets && fields_check(subnets, subnet_fields, "networkPolicy.subnets", e) < 0))
        return err_code(e);
    *out = (struct lists){json_object_get(policy, "allow"), json_object_get(subnets, "allow"),
                          json_object_get(subnets, "deny")};
    return 0;
}

static int read_response_form(json_t *policy, struct lists *out, struct err *e)
{
    static const struct field fields[] = {
        {"mode", FIELD_TEXT, .max = INT64_MAX},
        LIST_FIELD("allowedDomains"),
        LIST_FIELD("allowedCIDRs"),
        LIST_FIELD("deniedCIDRs"),
        {"injectionRules", .type = FIELD_LIST},
        {"forwardRules", .type = FIELD_LIST},
        {0},
    };
    for (const struct field *field = fields; field->name; field++) {
        if (field->type == FIELD_LIST && json_array_size(json_object_get(policy, field->name)) > 0)
            return refuse_rules(field->name, e);
    }
    if (fields_check(policy, fields, "networkPolicy", e) < 0)
        return err_code(e);
    *out = (struct lists){json_object_get(policy, "allowedDomains"),
                          json_object_get(policy, "allowedCIDRs"),
                          json_object_get(policy, "deniedCIDRs")};
    return 0;
}

static int check_domains(const json_t *domains, struct err *e)
{
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(domains); i++) {
        const char *domain = json_string_value(json_array_get(domains, i));
        struct range range;
        if (cidr_parse(domain, &range) != CIDR_MALFORMED)
            return err_bad_request(
                e, "network policy: `%s` is an address; put it in `subnets.allow`", domain);
        if (!domain_pattern_is_valid(domain))
            return err_bad_request(
                e,
                "network policy: `%s` is not a domain such as `example.com`, "
                "`*.example.com` or `*` (in ASCII, with no scheme, port or path)",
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

static int check_mode(const char *mode, const struct lists *lists, struct err *e)
{
    if (text_equal(mode, "custom"))
        return 0;
    if (!text_equal(mode, "allow-all") && !text_equal(mode, "deny-all"))
        return err_bad_request(
            e, "`networkPolicy.mode` must be allow-all, deny-all or custom, not `%s`", QUOTE(mode));
    if (json_array_size(lists->domains) || json_array_size(lists->allowed) ||
        json_array_size(lists->denied))
        return err_bad_request(e, "network policy: mode %s takes no domains or CIDRs", mode);
    return 0;
}

int network_policy_parse(const json_t *request, json_t **out, struct err *e)
{
    if (!json_is_object(request))
        return err_bad_request(e, "`networkPolicy` must be an object");
    AUTO_JSON json_t *policy = json_deep_copy(request);
    if (!policy)
        return err_no_memory(e);
    struct lists lists = {0};
    bool has_mode = json_object_get(policy, "mode");
    if ((has_mode ? read_response_form : read_request_form)(policy, &lists, e) < 0)
        return err_code(e);
    const char *mode = has_mode ? json_text(policy, "mode") : "custom";
    if (check_mode(mode, &lists, e) < 0 || check_domains(lists.domains, e) < 0 ||
        check_cidrs(lists.allowed, true, e) < 0 || check_cidrs(lists.denied, false, e) < 0)
        return err_code(e);
    *out = json_pack("{ss sO* sO* sO*}", "mode", mode, "allowedDomains", lists.domains,
                     "allowedCIDRs", lists.allowed, "deniedCIDRs", lists.denied);
    return *out ? 0 : err_no_memory(e);
}
