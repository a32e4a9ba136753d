#include "api/e2b/network_rules.h"

#include <ctype.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "net/cidr.h"
#include "net/policy.h"
#include "net/request_rules.h"
#include "project/placeholders.h"

#define REDACTED "<redacted>"

static int read_domain(const char *given, char out[static DOMAIN_SIZE], struct err *e)
{
    struct range address;
    if (!text_copy(out, DOMAIN_SIZE, given) || cidr_parse(given, &address) != CIDR_MALFORMED ||
        !domain_is_valid(text_after(given, "*.") ? text_after(given, "*.") : given))
        return err_bad_request(e, "that is not a name such as `example.com` or `*.example.com`");
    for (char *letter = out; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return 0;
}

/* A later header replaces an earlier one, in whichever case that was written. */
static int set_header(json_t *headers, const char *name, json_t *value, struct err *e)
{
    const char *other;
    json_t *unused;
    void *next;
    if (text_equal(json_string_value(value), REDACTED))
        return err_bad_request(e, "rules that were read back have lost their headers' values, and "
                                  "cannot be sent again");
    json_object_foreach_safe (headers, next, other, unused) {
        if (strcasecmp(other, name) == 0)
            json_object_del(headers, other);
    }
    if (json_object_size(headers) == RULE_MAX_HEADERS)
        return err_bad_request(e, "it sets more than %d headers", RULE_MAX_HEADERS);
    return json_object_set(headers, name, value) < 0 ? err_no_memory(e) : 0;
}

/* At E2B all of a domain's rules act, so they become one rule of ours. */
static int merge_headers(const json_t *list, json_t *headers, struct err *e)
{
    static const struct field fields[] = {{"transform", FIELD_OBJECT, .nullable = true}, {0}};
    static const struct field transform_fields[] = {
        {"headers", FIELD_TEXT_MAP, .max = RULE_MAX_HEADERS, .nullable = true}, {0}};
    if (!json_is_array(list))
        return err_bad_request(e, "it must have a list of rules");
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *rule = json_array_get(list, i), *transform = json_object_get(rule, "transform");
        json_t *value;
        const char *name;
        if (fields_check(rule, fields, "rule", e) < 0 ||
            (json_is_object(transform) &&
             fields_check(transform, transform_fields, "transform", e) < 0))
            return err_code(e);
        json_object_foreach (json_object_get(transform, "headers"), name, value) {
            if (set_header(headers, name, value, e) < 0)
                return err_code(e);
        }
    }
    return 0;
}

static int count_placeholders(json_t *headers, size_t *count, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        struct placeholder at = {.end = json_string_value(value)};
        int found;
        while ((found = placeholder_find(at.end, &at, e)) > 0)
            ++*count;
        if (found < 0)
            return found;
    }
    return 0;
}

static int add_rule(const char *key, const json_t *list, json_t *rules, size_t *placeholders,
                    struct err *e)
{
    AUTO_JSON json_t *headers = json_object();
    char domain[DOMAIN_SIZE];
    size_t earlier = *placeholders;
    if (read_domain(key, domain, e) < 0 || merge_headers(list, headers, e) < 0 ||
        count_placeholders(headers, placeholders, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (text_equal(json_text(json_array_get(rules, i), "domain"), domain))
            return err_bad_request(e, "the name is given twice");
    }
    json_t *rule =
        json_pack("{ss sO sb so*}", "domain", domain, "headers", headers, "coversAllowed", true,
                  "usesSecrets", *placeholders > earlier ? json_true() : NULL);
    return json_array_append_new(rules, rule) < 0 ? err_no_memory(e) : 0;
}

static bool sets_headers(const json_t *rule)
{
    return json_object_size(json_object_get(rule, "headers")) > 0;
}

/* A rule without headers only keeps a wildcard's away. Elsewhere it would end TLS for nothing. */
static bool has_effect(const json_t *rule, const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *other = json_array_get(rules, i);
        if (sets_headers(other) &&
            domain_matches(json_text(other, "domain"), json_text(rule, "domain")))
            return true;
    }
    return sets_headers(rule);
}

int e2b_read_rules(json_t *given, json_t **out, struct err *e)
{
    AUTO_JSON json_t *rules = json_array();
    size_t placeholders = 0;
    const char *key;
    json_t *list;
    if (json_object_size(given) > REQUEST_RULES_MAX)
        return err_bad_request(e, "`rules` may have %d names", REQUEST_RULES_MAX);
    json_object_foreach (given, key, list) {
        char shown[96];
        if (add_rule(key, list, rules, &placeholders, e) < 0)
            return err_wrap(e, "the rules for `%s`",
                            text_escape(shown, sizeof shown, key, strlen(key)));
    }
    /* This also bounds how far the rules can grow when the placeholders are filled. */
    if (placeholders > POLICY_MAX_SECRETS)
        return err_bad_request(e, "`rules` has %zu placeholders; the limit is %d", placeholders,
                               POLICY_MAX_SECRETS);
    for (size_t i = json_array_size(rules); i-- > 0;) {
        if (!has_effect(json_array_get(rules, i), rules))
            json_array_remove(rules, i);
    }
    if (request_rules_check(rules, e) < 0)
        return err_code(e);
    *out = TAKE(rules);
    return *out ? 0 : err_no_memory(e);
}

json_t *e2b_rules_json(const json_t *rules)
{
    AUTO_JSON json_t *all = json_object();
    for (size_t i = 0; i < json_array_size(rules); i++) {
        AUTO_JSON json_t *headers = json_object();
        json_t *rule = json_array_get(rules, i), *unused;
        const char *name;
        json_object_foreach (json_object_get(rule, "headers"), name, unused) {
            if (json_object_set_new(headers, name, json_string(REDACTED)) < 0)
                return NULL;
        }
        if (json_object_set_new(all, json_text(rule, "domain"),
                                json_pack("[{s{sO}}]", "transform", "headers", headers)) < 0)
            return NULL;
    }
    return TAKE(all);
}
