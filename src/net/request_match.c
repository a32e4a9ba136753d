#include "net/request_match.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

bool pair_next(const struct buf *list, struct pair *pair)
{
    const char *next = pair->value ? strchr(pair->value, '\0') + 1 : buf_text(list);
    if (next >= buf_text(list) + list->length)
        return false;
    *pair = (struct pair){next, strchr(next, '\0') + 1};
    return true;
}

static int prepare_matcher(const json_t *matcher, const char *name, bool ignores_case,
                           struct regex_set *regexes, struct err *e)
{
    static const struct field fields[] = {{"exact", FIELD_TEXT, .max = MATCH_MAX_TEXT},
                                          {"startsWith", FIELD_TEXT, .max = MATCH_MAX_TEXT},
                                          {"regex", FIELD_TEXT, .max = MATCH_MAX_TEXT},
                                          {0}};
    if (!matcher)
        return 0;
    if (fields_check(matcher, fields, name, e) < 0)
        return err_code(e);
    const char *regex = json_text(matcher, "regex");
    if (!!json_text(matcher, "exact") + !!json_text(matcher, "startsWith") + !!regex != 1)
        return err_bad_request(e, "`%s` needs exactly one of `exact`, `startsWith` and `regex`",
                               name);
    const char *fault = regex ? regex_set_add(regexes, regex, ignores_case) : NULL;
    char shown[160];
    return fault ? err_bad_request(e, "`%s.regex` is not one that RE2 takes: %s", name,
                                   text_escape(shown, sizeof shown, fault, strlen(fault)))
                 : 0;
}

static int prepare_pairs(const json_t *match, const char *list, bool keys_ignore_case,
                         struct regex_set *regexes, struct err *e)
{
    static const struct field fields[] = {
        {"key", .type = FIELD_OBJECT}, {"value", .type = FIELD_OBJECT}, {0}};
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(match, list), i, entry) {
        char name[40], key[48], value[48];
        TEXT_FORMAT(name, "match.%s[%zu]", list, i);
        TEXT_FORMAT(key, "%s.key", name);
        TEXT_FORMAT(value, "%s.value", name);
        if (fields_check(entry, fields, name, e) < 0 ||
            prepare_matcher(json_object_get(entry, "key"), key, keys_ignore_case, regexes, e) < 0 ||
            prepare_matcher(json_object_get(entry, "value"), value, false, regexes, e) < 0)
            return err_code(e);
    }
    return 0;
}

int request_match_prepare(const json_t *match, struct regex_set *regexes, struct err *e)
{
    static const struct field fields[] = {{"path", .type = FIELD_OBJECT},
                                          {"method", FIELD_TEXT_LIST, .max = MATCH_MAX_ENTRIES},
                                          {"queryString", FIELD_LIST, .max = MATCH_MAX_ENTRIES},
                                          {"headers", FIELD_LIST, .max = MATCH_MAX_ENTRIES},
                                          {0}};
    if (!match)
        return 0;
    if (fields_check(match, fields, "match", e) < 0 ||
        prepare_matcher(json_object_get(match, "path"), "match.path", false, regexes, e) < 0 ||
        prepare_pairs(match, "queryString", false, regexes, e) < 0)
        return err_code(e);
    return prepare_pairs(match, "headers", true, regexes, e);
}

static bool matches(const json_t *matcher, const char *text, bool ignores_case,
                    const struct regex_set *regexes)
{
    const char *exact = json_text(matcher, "exact"), *start = json_text(matcher, "startsWith");
    if (!matcher)
        return true;
    if (!exact && !start)
        return regex_set_matches(regexes, json_text(matcher, "regex"), ignores_case, text);
    size_t length = exact ? strlen(exact) + 1 : strlen(start);
    return (ignores_case ? strncasecmp : strncmp)(text, exact ? exact : start, length) == 0;
}

static bool has_each_pair(const json_t *wanted, const struct buf *pairs, bool keys_ignore_case,
                          const struct regex_set *regexes)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (wanted, i, entry) {
        bool found = false;
        for (struct pair pair = {0}; !found && pair_next(pairs, &pair);) {
            found = matches(json_object_get(entry, "key"), pair.name, keys_ignore_case, regexes) &&
                    matches(json_object_get(entry, "value"), pair.value, false, regexes);
        }
        if (!found)
            return false;
    }
    return true;
}

static bool has_method(const json_t *methods, const char *method)
{
    for (size_t i = 0; i < json_array_size(methods); i++) {
        if (text_equal(json_string_value(json_array_get(methods, i)), method))
            return true;
    }
    return json_array_size(methods) == 0;
}

bool request_match_holds(const json_t *match, const struct regex_set *regexes,
                         const struct request_facts *request)
{
    return has_method(json_object_get(match, "method"), request->method) &&
           matches(json_object_get(match, "path"), request->path, false, regexes) &&
           has_each_pair(json_object_get(match, "queryString"), request->query, false, regexes) &&
           has_each_pair(json_object_get(match, "headers"), request->headers, true, regexes);
}
