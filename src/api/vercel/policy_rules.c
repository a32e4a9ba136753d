#include "api/vercel/policy_rules.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "net/request_rules.h"

/* Vercel's SDK shows this in place of each value of a policy that it has read back. */
#define REDACTED "<redacted>"
/* A rule that was read back has this summary of its `match`, which says nothing new. */
#define DIMENSIONS_FIELD                                                                           \
    {                                                                                              \
        "matchDimensions", FIELD_TEXT_LIST, .max = 4                                               \
    }

static int blame(const char *domain, struct err *e)
{
    char shown[96];
    return err_wrap(e, "network policy: a rule for `%s`",
                    text_escape(shown, sizeof shown, domain, strlen(domain)));
}

static int refuse_read_back(struct err *e)
{
    return err_bad_request(e, "a policy that was read back has lost its headers' values, and "
                              "cannot be sent again");
}

/* Vercel lets a rule pin the Host. Here it is always the server name, and can be nothing else. */
static int add_headers(const char *domain, json_t *given, json_t *headers, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach (given, name, value) {
        bool is_host = strcasecmp(name, "Host") == 0;
        if (text_equal(json_string_value(value), REDACTED))
            return refuse_read_back(e);
        if (is_host && strcasecmp(json_string_value(value), domain) != 0)
            return err_bad_request(e, "`Host` can only be the domain itself");
        if (!is_host && json_object_set(headers, name, value) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int add_rule(const char *domain, const json_t *given, json_t *headers, json_t *rules,
                    struct err *e)
{
    json_t *rule = json_pack("{ss sO* sO* sO* sO*}", "domain", domain, "match",
                             json_object_get(given, "match"), "headers", headers, "forwardURL",
                             json_object_get(given, "forwardURL"), "response",
                             json_object_get(given, "response"));
    return json_array_append_new(rules, rule) < 0 ? err_no_memory(e) : 0;
}

static int read_rule(const char *domain, const json_t *given, json_t *rules, struct err *e)
{
    static const struct field fields[] = {{"match", .type = FIELD_OBJECT},
                                          {"transform", FIELD_LIST, .max = RULE_MAX_HEADERS},
                                          {"forwardURL", FIELD_TEXT, .max = RULE_MAX_URL},
                                          {"response", .type = FIELD_OBJECT},
                                          {0}};
    static const struct field step_fields[] = {{"headers", FIELD_TEXT_MAP, .max = RULE_MAX_HEADERS},
                                               {0}};
    const json_t *transform = json_object_get(given, "transform"), *step;
    AUTO_JSON json_t *headers = json_object();
    if (!headers)
        return err_no_memory(e);
    if (fields_check(given, fields, "rule", e) < 0)
        return err_code(e);
    if (!!transform + !!json_text(given, "forwardURL") + !!json_object_get(given, "response") != 1)
        return err_bad_request(e,
                               "it needs exactly one of `transform`, `forwardURL` and `response`");
    size_t i;
    json_array_foreach (transform, i, step) {
        if (fields_check(step, step_fields, "transform", e) < 0 ||
            add_headers(domain, json_object_get(step, "headers"), headers, e) < 0)
            return err_code(e);
    }
    return add_rule(domain, given, transform ? headers : NULL, rules, e);
}

int vercel_read_domain_rules(const char *domain, const json_t *given, json_t *rules, struct err *e)
{
    char shown[96];
    if (!json_is_array(given))
        return err_bad_request(e, "network policy: `%s` must have a list of rules",
                               text_escape(shown, sizeof shown, domain, strlen(domain)));
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (read_rule(domain, json_array_get(given, i), rules, e) < 0)
            return blame(domain, e);
    }
    return 0;
}

static int read_injection(const json_t *given, json_t *rules, struct err *e)
{
    static const struct field fields[] = {{"domain", FIELD_TEXT, .max = 255, .required = true},
                                          {"headers", FIELD_TEXT_MAP, .max = RULE_MAX_HEADERS},
                                          {"headerNames", FIELD_TEXT_LIST, .max = RULE_MAX_HEADERS},
                                          {"match", .type = FIELD_OBJECT},
                                          DIMENSIONS_FIELD,
                                          {0}};
    AUTO_JSON json_t *headers = json_object();
    const char *domain = json_text(given, "domain");
    if (!headers)
        return err_no_memory(e);
    if (fields_check(given, fields, "networkPolicy.injectionRules", e) < 0)
        return err_code(e);
    if (json_array_size(json_object_get(given, "headerNames")) > 0 &&
        !json_object_get(given, "headers"))
        return refuse_read_back(e);
    if (add_headers(domain, json_object_get(given, "headers"), headers, e) < 0)
        return blame(domain, e);
    return add_rule(domain, given, headers, rules, e);
}

int vercel_read_listed_rules(const json_t *policy, json_t *rules, struct err *e)
{
    static const struct field forward_fields[] = {
        {"domain", FIELD_TEXT, .max = 255, .required = true},
        {"forwardURL", FIELD_TEXT, .max = RULE_MAX_URL, .required = true},
        {"match", .type = FIELD_OBJECT},
        DIMENSIONS_FIELD,
        {0}};
    const json_t *given;
    size_t i;
    if (json_array_size(json_object_get(policy, "responseRules")) > 0)
        return err_bad_request(e, "`networkPolicy.responseRules` only sums rules up; send them as "
                                  "`response` rules under `allow`");
    json_array_foreach (json_object_get(policy, "injectionRules"), i, given) {
        if (read_injection(given, rules, e) < 0)
            return err_code(e);
    }
    json_array_foreach (json_object_get(policy, "forwardRules"), i, given) {
        if (fields_check(given, forward_fields, "networkPolicy.forwardRules", e) < 0 ||
            add_rule(json_text(given, "domain"), given, NULL, rules, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* Vercel's Python SDK learns what a rule matches from `matchDimensions` alone. */
static json_t *show_rule(json_t *rule)
{
    json_t *match = json_object_get(rule, "match"), *unused;
    if (!match)
        return json_incref(rule);
    AUTO_JSON json_t *shown = json_copy(rule), *dimensions = json_array();
    const char *name;
    json_object_foreach (match, name, unused) {
        if (json_array_append_new(dimensions, json_string(name)) < 0)
            return NULL;
    }
    return json_object_set(shown, "matchDimensions", dimensions) < 0 ? NULL : TAKE(shown);
}

bool vercel_show_rules(const json_t *described, json_t *policy)
{
    size_t i;
    json_t *rule;
    json_array_foreach (described, i, rule) {
        const char *list = json_object_get(rule, "forwardURL")   ? "forwardRules"
                           : json_object_get(rule, "statusCode") ? "responseRules"
                                                                 : "injectionRules";
        if (!json_object_get(policy, list))
            json_object_set_new(policy, list, json_array());
        if (json_array_append_new(json_object_get(policy, list), show_rule(rule)) < 0)
            return false;
    }
    return true;
}
