#include "api/vercel/policy.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

#define QUOTED_SIZE 96
#define QUOTE(text) text_escape((char[QUOTED_SIZE]){0}, QUOTED_SIZE, text, strlen(text))
#define LIST_FIELD(name)                                                                           \
    {                                                                                              \
        name, FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES                                           \
    }

static const char *const response_keys[] = {"allowedDomains", "allowedCIDRs", "deniedCIDRs"};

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

static int read_request_form(json_t *policy, struct network_policy *out, struct err *e)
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
    *out = (struct network_policy){NETWORK_CUSTOM,
                                   {json_incref(json_object_get(policy, "allow")),
                                    json_incref(json_object_get(subnets, "allow")),
                                    json_incref(json_object_get(subnets, "deny"))}};
    return 0;
}

static int read_response_form(json_t *policy, struct network_policy *out, struct err *e)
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
    if (!network_policy_from_json(policy, response_keys, out))
        return err_bad_request(
            e, "`networkPolicy.mode` must be allow-all, deny-all or custom, not `%s`",
            QUOTE(json_text(policy, "mode")));
    return 0;
}

int vercel_read_policy(const json_t *request, struct network_policy *out, struct err *e)
{
    if (!json_is_object(request))
        return err_bad_request(e, "`networkPolicy` must be an object");
    AUTO_JSON json_t *policy = json_deep_copy(request);
    if (!policy)
        return err_no_memory(e);

    bool has_mode = json_object_get(policy, "mode");
    if ((has_mode ? read_response_form : read_request_form)(policy, out, e) < 0)
        return err_code(e);
    return network_policy_check(out, e);
}

json_t *vercel_policy_json(const struct network_policy *policy)
{
    return network_policy_to_json(policy, response_keys);
}
