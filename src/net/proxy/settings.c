#include "net/proxy/settings.h"

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct proxy_settings *current;

static int read_access(const json_t *given, struct rules *out, struct err *e)
{
    AUTO(network_policy_clear) struct network_policy policy = {0};
    AUTO_BUF struct buf packed = {0};
    if (!network_policy_from_json(given, policy_own_keys, &policy))
        return err_set(e, -EBADMSG, "the policy is malformed");
    if (network_policy_pack(&policy, NULL, &packed, e) < 0)
        return err_code(e);
    return rules_unpack(packed.bytes, packed.length, out, e);
}

int proxy_settings_replace(const struct buf *text, struct err *e)
{
    AUTO_SETTINGS struct proxy_settings *made = calloc(1, sizeof *made);
    if (!made)
        return err_no_memory(e);
    made->holders = 1;
    if (!(made->regexes = regex_set_new()))
        return err_no_memory(e);
    /* The parser's own error would quote the text, which holds secrets. */
    if (json_parse(buf_text(text), text->length, &made->given, e) < 0)
        return err_set(e, -EBADMSG, "the settings are malformed");
    if (read_access(json_object_get(made->given, "policy"), &made->access, e) < 0 ||
        certified_key_from_json(json_object_get(made->given, "issuer"), &made->issuer, e) < 0)
        return err_code(e);
    size_t i;
    const json_t *rule;
    json_array_foreach (json_object_get(made->given, "rules"), i, rule) {
        if (request_match_prepare(json_object_get(rule, "match"), made->regexes, e) < 0)
            return err_code(e);
    }
    LOCKED(&lock);
    struct proxy_settings *earlier = current;
    current = made;
    made = earlier;
    return 0;
}

struct proxy_settings *proxy_settings_hold(void)
{
    LOCKED(&lock);
    current->holders++;
    return current;
}

void proxy_settings_release(struct proxy_settings *settings)
{
    if (--settings->holders > 0)
        return;
    json_decref(settings->given);
    rules_free(&settings->access);
    regex_set_free(settings->regexes);
    certified_key_free(&settings->issuer);
    free(settings);
}

static bool is_closer(const char *domain, const char *than, const char *name)
{
    return domain_matches(domain, name) &&
           (!than || domain_pattern_weight(domain) > domain_pattern_weight(than));
}

/* Returns the policy's domain that spells out most of the name, if that has rules, or NULL. */
static const char *closest_domain(const struct proxy_settings *settings, const char *name)
{
    const json_t *policy = json_object_get(settings->given, "policy"), *one;
    const char *closest = NULL;
    bool covers_allowed = false;
    size_t i;
    json_array_foreach (json_object_get(settings->given, "rules"), i, one) {
        if (is_closer(json_text(one, "domain"), closest, name)) {
            closest = json_text(one, "domain");
            covers_allowed = json_flag(one, "coversAllowed");
        }
    }
    if (covers_allowed)
        return closest;
    json_array_foreach (json_object_get(policy, policy_own_keys[POLICY_DOMAINS]), i, one) {
        if (!closest || is_closer(json_string_value(one), closest, name))
            return NULL;
    }
    return closest;
}

static bool has_secret(const struct proxy_settings *settings, const struct opening *opening)
{
    size_t i;
    const json_t *secret;
    json_array_foreach (json_object_get(settings->given, "secrets"), i, secret) {
        if (endpoint_list_matches(json_object_get(secret, "domains"), opening->name, opening->port))
            return true;
    }
    return false;
}

enum verdict proxy_settings_judge(const struct proxy_settings *settings,
                                  const struct opening *opening)
{
    const char *name = opening->name;
    bool is_allowed = *name && rules_allow_name(&settings->access, name);
    if (is_allowed && !opening->is_postgres &&
        (closest_domain(settings, name) || has_secret(settings, opening)))
        return VERDICT_INTERCEPT;
    if (!settings->access.is_strict || range_set_has(&settings->access.allowed, opening->address))
        return VERDICT_PASS;
    return is_allowed ? VERDICT_PASS_BY_NAME : VERDICT_REFUSE;
}

const json_t *proxy_settings_find_rule(const struct proxy_settings *settings, const char *name,
                                       const struct request_facts *request)
{
    const char *domain = closest_domain(settings, name);
    size_t i;
    const json_t *rule;
    json_array_foreach (json_object_get(settings->given, "rules"), i, rule) {
        if (domain && strcasecmp(json_text(rule, "domain"), domain) == 0 &&
            request_match_holds(json_object_get(rule, "match"), settings->regexes, request))
            return rule;
    }
    return NULL;
}
