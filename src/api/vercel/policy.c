#include "api/vercel/policy.h"

#include <string.h>

#include "api/vercel/policy_rules.h"
#include "base/fields.h"
#include "base/text.h"
#include "net/request_rules.h"

#define QUOTED_SIZE 96
#define QUOTE(text) text_escape((char[QUOTED_SIZE]){0}, QUOTED_SIZE, text, strlen(text))
#define LIST_FIELD(name)                                                                           \
    {                                                                                              \
        name, FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES                                           \
    }

static const char *const response_keys[] = {"allowedDomains", "allowedCIDRs", "deniedCIDRs"};

/* These may go with either form. */
#define OWN_FIELDS                                                                                 \
    {"secrets", FIELD_TEXT_LIST, .max = POLICY_MAX_SECRETS},                                       \
    {                                                                                              \
        "strictDomains", .type = FIELD_FLAG                                                        \
    }

static int read_map(json_t *map, json_t *domains, json_t *rules, struct err *e)
{
    const char *domain;
    json_t *given;
    json_object_foreach (map, domain, given) {
        if (vercel_read_domain_rules(domain, given, rules, e) < 0)
            return err_code(e);
        if (json_array_append_new(domains, json_string(domain)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int read_request_form(json_t *policy, json_t *rules, struct network_policy *out,
                             struct err *e)
{
    static const struct field fields[] = {
        LIST_FIELD("allow"), {"subnets", .type = FIELD_OBJECT}, OWN_FIELDS, {0}};
    static const struct field subnet_fields[] = {LIST_FIELD("allow"), LIST_FIELD("deny"), {0}};
    json_t *allow = json_object_get(policy, "allow"), *subnets = json_object_get(policy, "subnets");
    if (json_is_object(allow)) {
        AUTO_JSON json_t *domains = json_array();
        if (read_map(allow, domains, rules, e) < 0)
            return err_code(e);
        if (json_object_set(policy, "allow", domains) < 0)
            return err_no_memory(e);
    }
    if (fields_check(policy, fields, "networkPolicy", e) < 0 ||
        (subnets && fields_check(subnets, subnet_fields, "networkPolicy.subnets", e) < 0))
        return err_code(e);
    *out = (struct network_policy){NETWORK_CUSTOM,
                                   .lists = {json_incref(json_object_get(policy, "allow")),
                                             json_incref(json_object_get(subnets, "allow")),
                                             json_incref(json_object_get(subnets, "deny"))}};
    return 0;
}

static int read_response_form(json_t *policy, json_t *rules, struct network_policy *out,
                              struct err *e)
{
    static const struct field fields[] = {
        {"mode", FIELD_TEXT, .max = INT64_MAX},
        LIST_FIELD("allowedDomains"),
        LIST_FIELD("allowedCIDRs"),
        LIST_FIELD("deniedCIDRs"),
        {"injectionRules", FIELD_LIST, .max = REQUEST_RULES_MAX},
        {"forwardRules", FIELD_LIST, .max = REQUEST_RULES_MAX},
        {"responseRules", FIELD_LIST, .max = REQUEST_RULES_MAX},
        OWN_FIELDS,
        {0},
    };
    if (fields_check(policy, fields, "networkPolicy", e) < 0 ||
        vercel_read_listed_rules(policy, rules, e) < 0)
        return err_code(e);
    if (!network_policy_from_json(policy, response_keys, out))
        return err_bad_request(
            e, "`networkPolicy.mode` must be allow-all, deny-all or custom, not `%s`",
            QUOTE(json_text(policy, "mode")));
    return 0;
}

/* A guest gains nothing by getting round a transform, but it would by getting round these. */
static bool any_rule_confines(const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (!json_object_get(json_array_get(rules, i), "headers"))
            return true;
    }
    return false;
}

static bool allows_every_name(const struct network_policy *policy)
{
    const json_t *domains = policy->lists[POLICY_DOMAINS];
    for (size_t i = 0; i < json_array_size(domains); i++) {
        if (text_equal(json_string_value(json_array_get(domains, i)), "*"))
            return true;
    }
    return false;
}

static int read_proxy_parts(const json_t *policy, json_t *rules, struct network_policy *out,
                            struct err *e)
{
    json_t *secrets = json_object_get(policy, "secrets"),
           *strict = json_object_get(policy, "strictDomains");
    /* At Vercel, "*" lets connections that have no server name pass. */
    out->strict =
        strict ? json_is_true(strict) : any_rule_confines(rules) && !allows_every_name(out);
    json_decref(out->secrets);
    out->secrets = json_array_size(secrets) > 0 ? json_incref(secrets) : NULL;
    if (json_array_size(rules) == 0)
        return 0;
    if (request_rules_check(rules, e) < 0)
        return err_code(e);
    out->open_rules = json_incref(rules);
    return (out->rules = request_rules_describe(rules)) ? 0 : err_no_memory(e);
}

int vercel_read_policy(const json_t *request, struct network_policy *out, struct err *e)
{
    if (!json_is_object(request))
        return err_bad_request(e, "`networkPolicy` must be an object");
    AUTO_JSON json_t *policy = json_deep_copy(request), *rules = json_array();
    if (!policy || !rules)
        return err_no_memory(e);

    bool has_mode = json_object_get(policy, "mode");
    if ((has_mode ? read_response_form : read_request_form)(policy, rules, out, e) < 0 ||
        read_proxy_parts(policy, rules, out, e) < 0)
        return err_code(e);
    return network_policy_check(out, e);
}

json_t *vercel_policy_json(const struct network_policy *policy)
{
    AUTO_JSON json_t *shown = network_policy_to_json(policy, response_keys);
    json_object_del(shown, "rules");
    return shown && vercel_show_rules(policy->rules, shown) ? TAKE(shown) : NULL;
}
