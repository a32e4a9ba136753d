#include "net/request_rules.h"

#include <curl/curl.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "http/head.h"
#include "net/request_match.h"

DEFINE_DROP(CURLU *, curl_url_cleanup)
DEFINE_DROP(char *, curl_free)

int request_header_check(const char *name, const char *value, struct err *e)
{
    char shown[RULE_MAX_HEADER_NAME];
    text_escape(shown, sizeof shown, name, strlen(name));
    if (!http_is_token(name) || strlen(name) > RULE_MAX_HEADER_NAME)
        return err_bad_request(e, "`%s` is not the name of a header, of at most %d characters",
                               shown, RULE_MAX_HEADER_NAME);
    if (!http_field_passes(name, HTTP_OWN_UPGRADE | HTTP_OWN_FRAMING | HTTP_OWN_HOST))
        return err_bad_request(e, "the header `%s` is the proxy's own to write", shown);
    if (http_has_control(value))
        return err_bad_request(e, "the value of `%s` has a line break or another control character",
                               shown);
    if (strlen(value) > RULE_MAX_HEADER_VALUE)
        return err_bad_request(e, "the value of `%s` has %zu bytes; the limit is %d", shown,
                               strlen(value), RULE_MAX_HEADER_VALUE);
    return 0;
}

static int check_headers(json_t *headers, struct err *e)
{
    const char *name, *other;
    json_t *value, *unused;
    json_object_foreach (headers, name, value) {
        if (request_header_check(name, json_string_value(value), e) < 0)
            return err_code(e);
        json_object_foreach (headers, other, unused) {
            if (other != name && strcasecmp(other, name) == 0)
                return err_bad_request(e, "the header `%s` is given twice", name);
        }
    }
    return 0;
}

static int check_response(const json_t *response, struct err *e)
{
    static const struct field fields[] = {{"statusCode", FIELD_INTEGER, 200, 599, .required = true},
                                          {"headers", FIELD_TEXT_MAP, .max = RULE_MAX_HEADERS},
                                          {"body", FIELD_TEXT, .max = RULE_MAX_BODY},
                                          {"contentType", FIELD_TEXT, .min = 1, .max = 256},
                                          {0}};
    if (fields_check(response, fields, "response", e) < 0)
        return err_code(e);
    const char *type = json_text(response, "contentType");
    int64_t status = json_int(response, "statusCode");
    if (json_text(response, "body") && (status == 204 || status == 205 || status == 304))
        return err_bad_request(e, "a response with the status %d has no `body`", (int)status);
    if (json_text(response, "body") && !type)
        return err_bad_request(e, "`response.body` needs a `contentType`");
    if (type && request_header_check("Content-Type", type, e) < 0)
        return err_code(e);
    return check_headers(json_object_get(response, "headers"), e);
}

static bool has_part(CURLU *url, CURLUPart part)
{
    AUTO(curl_free_drop) char *text = NULL;
    return curl_url_get(url, part, &text, 0) == CURLUE_OK;
}

int forward_url_split(const char *text, json_t **out, struct err *e)
{
    AUTO(curl_url_cleanup_drop) CURLU *url = curl_url();
    AUTO(curl_free_drop) char *host = NULL, *port = NULL, *path = NULL;
    uint64_t number;
    if (!url)
        return err_no_memory(e);
    if (strncasecmp(text, "https://", strlen("https://")) != 0 || strpbrk(text, "?#") ||
        curl_url_set(url, CURLUPART_URL, text, 0) || has_part(url, CURLUPART_USER) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) || !domain_is_valid(host) ||
        curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        !text_to_u64(port, &number) || curl_url_get(url, CURLUPART_PATH, &path, 0))
        return err_bad_request(e, "`forwardURL` must be an https:// URL of a name or an IPv4 "
                                  "address, with no login, query or fragment");
    *out = json_pack("{ss sI ss%}", "host", host, "port", (json_int_t)number, "path", path,
                     strlen(path) - text_ends_with(path, "/"));
    return *out ? 0 : err_no_memory(e);
}

static int check_rule(const json_t *rule, struct regex_set *regexes, struct err *e)
{
    static const struct field fields[] = {
        {"domain", FIELD_TEXT, .max = INT64_MAX, .required = true},
        {"match", .type = FIELD_OBJECT},
        {"headers", FIELD_TEXT_MAP, .max = RULE_MAX_HEADERS},
        {"forwardURL", FIELD_TEXT, .max = RULE_MAX_URL},
        {"response", .type = FIELD_OBJECT},
        {"usesSecrets", .type = FIELD_FLAG},
        {"coversAllowed", .type = FIELD_FLAG},
        {0}};
    AUTO_JSON json_t *target = NULL;
    if (fields_check(rule, fields, NULL, e) < 0 ||
        request_match_prepare(json_object_get(rule, "match"), regexes, e) < 0)
        return err_code(e);
    if (!domain_pattern_is_valid(json_text(rule, "domain")))
        return err_bad_request(e, "that is not a domain such as `example.com` or `*.example.com`");
    if (json_text(rule, "forwardURL"))
        return forward_url_split(json_text(rule, "forwardURL"), &target, e);
    const json_t *response = json_object_get(rule, "response");
    return response ? check_response(response, e)
                    : check_headers(json_object_get(rule, "headers"), e);
}

static int check_size(const json_t *rules, struct err *e)
{
    AUTO_JSON json_t *urls = json_object();
    if (json_array_size(rules) > REQUEST_RULES_MAX)
        return err_bad_request(e, "network policy: it has %zu rules; the limit is %d",
                               json_array_size(rules), REQUEST_RULES_MAX);
    size_t bytes = json_dumpb(rules, NULL, 0, JSON_COMPACT);
    if (bytes > REQUEST_RULES_MAX_BYTES)
        return err_bad_request(e, "network policy: the rules take %zu bytes; the limit is %d",
                               bytes, REQUEST_RULES_MAX_BYTES);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *url = json_text(json_array_get(rules, i), "forwardURL");
        if (url && json_object_set_new(urls, url, json_true()) < 0)
            return err_no_memory(e);
    }
    if (json_object_size(urls) > REQUEST_RULES_MAX_FORWARDS)
        return err_bad_request(e, "network policy: it forwards to %zu URLs; the limit is %d",
                               json_object_size(urls), REQUEST_RULES_MAX_FORWARDS);
    return 0;
}

int request_rules_check(const json_t *rules, struct err *e)
{
    AUTO(regex_set_free_drop) struct regex_set *regexes = regex_set_new();
    if (!regexes)
        return err_no_memory(e);
    if (check_size(rules, e) < 0)
        return err_code(e);
    size_t i;
    const json_t *rule;
    json_array_foreach (rules, i, rule) {
        const char *domain = json_text(rule, "domain") ? json_text(rule, "domain") : "";
        char shown[96];
        if (check_rule(rule, regexes, e) < 0)
            return err_wrap(e, "network policy: a rule for `%s`",
                            text_escape(shown, sizeof shown, domain, strlen(domain)));
    }
    return 0;
}

static json_t *names_of(json_t *object)
{
    json_t *names = json_array(), *unused;
    const char *name;
    json_object_foreach (object, name, unused) {
        if (json_array_append_new(names, json_string(name)) < 0)
            json_decref(TAKE(names));
    }
    return names;
}

json_t *request_rules_describe(const json_t *rules)
{
    json_t *all = json_array(), *rule;
    size_t i;
    json_array_foreach (rules, i, rule) {
        json_t *headers = json_object_get(rule, "headers"), *match = json_object_get(rule, "match");
        bool answers = json_object_get(rule, "response");
        json_t *shown = json_pack("{sO sO* so* so* sO* sO* sO*}", "domain",
                                  json_object_get(rule, "domain"), "match", answers ? NULL : match,
                                  "matchDimensions", answers && match ? names_of(match) : NULL,
                                  "headerNames", headers ? names_of(headers) : NULL, "forwardURL",
                                  json_object_get(rule, "forwardURL"), "statusCode",
                                  json_object_get(json_object_get(rule, "response"), "statusCode"),
                                  "usesSecrets", json_object_get(rule, "usesSecrets"));
        if (json_array_append_new(all, shown) < 0)
            json_decref(TAKE(all));
    }
    return all;
}

static const char *request_rule_action(const json_t *described)
{
    return json_object_get(described, "forwardURL")   ? "forwardURL"
           : json_object_get(described, "statusCode") ? "response"
                                                      : "transform";
}

json_t *request_rules_outline(const json_t *described)
{
    json_t *all = json_array(), *rule;
    size_t i;
    json_array_foreach (described, i, rule) {
        if (json_array_append_new(all,
                                  json_pack("{sO ss}", "domain", json_object_get(rule, "domain"),
                                            "action", request_rule_action(rule))) < 0)
            json_decref(TAKE(all));
    }
    return all;
}
