#include "sandbox/policy_secrets.h"

#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "net/certificates.h"
#include "net/request_rules.h"
#include "project/placeholders.h"
#include "project/project_keys.h"
#include "project/projects.h"
#include "project/sealed.h"
#include "project/secrets.h"
#include "snapshot/sealing.h"

#define RULES_PURPOSE "rules"

/* A pattern is taken as a name here, which finds all but the oddest overlaps of two patterns. */
static bool allows_any(const struct network_policy *policy, const json_t *domains)
{
    const json_t *allowed, *domain;
    size_t i, j;
    json_array_foreach (domains, i, domain) {
        struct endpoint wanted;
        if (!endpoint_parse(json_string_value(domain), &wanted))
            continue;
        json_array_foreach (policy->lists[POLICY_DOMAINS], j, allowed) {
            if (domain_matches(json_string_value(allowed), wanted.pattern) ||
                domain_matches(wanted.pattern, json_string_value(allowed)))
                return true;
        }
    }
    return policy->mode == NETWORK_ALLOW_ALL;
}

static int check_secret(struct service *service, const char *project,
                        const struct network_policy *policy, const char *name, struct err *e)
{
    AUTO(secret_row_clear) struct secret_row row = {0};
    if (secret_find(service, project, name, &row, e) < 0) {
        const struct err cause = *e;
        return e->reason ? err_bad_request(e, "network policy: %.300s", cause.text) : err_code(e);
    }
    if (secret_is_plain(&row))
        return err_bad_request(
            e, "network policy: the secret %s has no domains, so only E2B's rules can use it",
            name);
    if (!allows_any(policy, row.domains))
        return err_bad_request(
            e, "network policy: it allows no domain of the secret %s, such as `%.253s`", name,
            json_string_value(json_array_get(row.domains, 0)));
    return 0;
}

int policy_seal(struct service *service, const char *project_id, struct network_policy *policy,
                struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO_BUF struct buf sealed = {0};
    for (size_t i = 0; i < json_array_size(policy->secrets); i++) {
        const char *name = json_string_value(json_array_get(policy->secrets, i));
        if (check_secret(service, project_id, policy, name, e) < 0)
            return err_code(e);
    }
    if (!policy->open_rules)
        return 0;
    if (project_find(service, project_id, &project, e) < 0 ||
        project_seal(service, &project, RULES_PURPOSE, policy->open_rules, &sealed, e) < 0)
        return err_code(e);
    if (!(policy->sealed_rules = json_string(sealed.bytes)))
        return err_no_memory(e);
    json_decref(TAKE(policy->open_rules));
    return 0;
}

bool policy_uses_secrets(const struct network_policy *policy)
{
    for (size_t i = 0; i < json_array_size(policy->rules); i++) {
        if (json_flag(json_array_get(policy->rules, i), "usesSecrets"))
            return true;
    }
    return policy->secrets != NULL;
}

void proxy_grant_clear(struct proxy_grant *grant)
{
    json_decref(TAKE(grant->settings));
    json_decref(TAKE(grant->authority));
}

/*
 * Returns 1, or 0 for a secret that is gone, damaged or of the other kind. That one is left out, so
 * that it keeps no sandbox from starting.
 */
static int open_secret(struct service *service, const struct project_row *project, const char *name,
                       bool plain, json_t **out, struct err *e)
{
    AUTO(secret_row_clear) struct secret_row row = {0};
    if (secret_find(service, project->id, name, &row, e) < 0)
        return e->code == -ENOENT ? 0 : err_code(e);
    if (secret_is_plain(&row) != plain)
        return 0;
    if (secret_open(service, project, &row, out, e) == 0)
        return 1;
    if (e->code != -EBADMSG)
        return err_code(e);
    log_error("secret %s of project %s is not used: %s", row.name, project->id, e->text);
    return 0;
}

static int add_secret(struct service *service, const struct project_row *project, const char *name,
                      json_t *secrets, struct err *e)
{
    json_t *secret = NULL;
    int found = open_secret(service, project, name, false, &secret, e);
    if (found <= 0)
        return found;
    return json_array_append_new(secrets, secret) < 0 ? err_no_memory(e) : 0;
}

/* Returns 1, or 0 if the header must be left out. A secret's own text is never searched. */
static int fill_value(struct service *service, const struct project_row *project, const char *text,
                      struct buf *out, struct err *e)
{
    struct placeholder placeholder;
    int found;
    for (; (found = placeholder_find(text, &placeholder, e)) > 0; text = placeholder.end) {
        AUTO_JSON json_t *secret = NULL;
        if ((found = open_secret(service, project, placeholder.name, true, &secret, e)) <= 0)
            return found;
        buf_add(out, text, (size_t)(placeholder.start - text));
        buf_add_text(out, json_text(secret, "value"));
    }
    buf_add_text(out, text);
    return found < 0 || buf_check(out, e) < 0 ? err_code(e) : out->length <= RULE_MAX_HEADER_VALUE;
}

/* Only a request's headers are filled, since the guest reads those of a response. */
static int fill_headers(struct service *service, const struct project_row *project, json_t *rule,
                        struct err *e)
{
    json_t *headers = json_object_get(rule, "headers"), *value;
    const char *name;
    void *next;
    json_object_foreach_safe (headers, next, name, value) {
        AUTO(buf_wipe) struct buf filled = {0};
        int is_kept = fill_value(service, project, json_string_value(value), &filled, e);
        if (is_kept < 0)
            return is_kept;
        if (!is_kept)
            json_object_del(headers, name);
        else if (json_string_set(value, buf_text(&filled)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int add_forward(struct service *service, const struct project_row *project,
                       const struct grantee *grantee, const char *url, json_t *forwards,
                       struct err *e)
{
    AUTO_JSON json_t *forward = NULL, *token = NULL;
    json_int_t now = clock_wall_ms() / SECOND_MS;
    AUTO_JSON json_t *claims = json_pack(
        "{so ss% ss sI sI ss ss ss ss}", "iss",
        json_sprintf("%s" ISSUERS_PATH "/%s", service->config.issuer, project->id), "aud", url,
        strlen(url) - text_ends_with(url, "/"), "sub", grantee->session, "iat", now, "exp",
        now + FORWARD_TOKEN_LIFETIME / SECOND_MS, "team_id", project->team_id, "project_id",
        project->id, "sandbox_id", grantee->session, "sandbox_name", grantee->sandbox_name);
    if (!claims)
        return err_no_memory(e);
    if (forward_url_split(url, &forward, e) < 0 ||
        project_sign_token(service, project, claims, &token, e) < 0)
        return err_code(e);
    return json_object_set(forward, "token", token) < 0 ||
                   json_object_set(forwards, url, forward) < 0
               ? err_no_memory(e)
               : 0;
}

/* Rules may forbid, so a sandbox whose rules do not open must not run without them. */
static int add_rules(struct service *service, const struct project_row *project,
                     const struct grantee *grantee, const struct network_policy *policy,
                     json_t *settings, struct err *e)
{
    json_t *forwards = json_object_get(settings, "forwards"), *rules, *rule;
    size_t i;
    if (!policy->rules && !policy->sealed_rules)
        return 0;
    if (project_unseal(service, project, RULES_PURPOSE, json_string_value(policy->sealed_rules),
                       &rules, e) < 0)
        return err_wrap(e, "opening the rules of its network policy");
    if (json_object_set_new(settings, "rules", rules) < 0)
        return err_no_memory(e);
    json_array_foreach (rules, i, rule) {
        const char *url = json_text(rule, "forwardURL");
        if (json_flag(rule, "usesSecrets") && fill_headers(service, project, rule, e) < 0)
            return err_code(e);
        if (url && !json_object_get(forwards, url) &&
            add_forward(service, project, grantee, url, forwards, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* Secrets alone need only their own ports, so all others keep their direct way. */
static int add_ports(json_t *settings, struct err *e)
{
    AUTO_JSON json_t *ports = json_pack("[i]", HTTPS_PORT);
    const json_t *secret, *domain;
    size_t i, j;
    json_array_foreach (json_object_get(settings, "secrets"), i, secret) {
        json_array_foreach (json_object_get(secret, "domains"), j, domain) {
            struct endpoint endpoint;
            if (endpoint_parse(json_string_value(domain), &endpoint) &&
                endpoint.port != HTTPS_PORT &&
                json_array_append_new(ports, json_integer(endpoint.port)) < 0)
                return err_no_memory(e);
        }
    }
    return json_object_set(settings, "ports", ports) < 0 ? err_no_memory(e) : 0;
}

static int add_issuer(struct service *service, const struct project_row *project,
                      const char *session, struct proxy_grant *grant, struct err *e)
{
    AUTO_JSON json_t *stored = NULL;
    AUTO(certified_key_free) struct certified_key root = {0}, issuer = {0};
    if (project_authority(service, project, &stored, e) < 0 ||
        certified_key_from_json(stored, &root, e) < 0 ||
        certificate_issue(CERTIFICATE_PROXY, session, &root, &issuer, e) < 0)
        return err_code(e);
    grant->authority = json_incref(json_object_get(stored, "certificate"));
    return json_object_set_new(grant->settings, "issuer", certified_key_to_json(&issuer)) < 0
               ? err_no_memory(e)
               : 0;
}

int policy_grant(struct service *service, const struct grantee *grantee,
                 const struct network_policy *policy, struct proxy_grant *out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (!network_policy_needs_proxy(policy))
        return 0;
    if (project_find(service, grantee->project, &project, e) < 0)
        return err_code(e);
    out->secret_changes = project.secret_changes;
    out->settings =
        json_pack("{so s[] s{}}", "policy", network_policy_to_json(policy, policy_own_keys),
                  "secrets", "forwards");
    if (!out->settings)
        return err_no_memory(e);
    for (size_t i = 0; i < json_array_size(policy->secrets); i++) {
        if (add_secret(service, &project, json_string_value(json_array_get(policy->secrets, i)),
                       json_object_get(out->settings, "secrets"), e) < 0)
            return err_code(e);
    }
    if (add_rules(service, &project, grantee, policy, out->settings, e) < 0 ||
        (!policy->strict && !policy->sealed_rules && add_ports(out->settings, e) < 0))
        return err_code(e);
    out->has_tokens = json_object_size(json_object_get(out->settings, "forwards")) > 0;
    return add_issuer(service, &project, grantee->session, out, e);
}
