#include "net/request_match.h"

#include <ctype.h>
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

void match_decode(struct buf *out, const char *text, size_t length, enum decoding decoding)
{
    for (size_t i = 0, last = 0; i < length; i++) {
        uint8_t byte = text[i] == '+' && decoding == DECODE_FORM ? ' ' : (uint8_t)text[i];
        if (byte == '%' && length - i > 2 && isxdigit((uint8_t)text[i + 1]) &&
            isxdigit((uint8_t)text[i + 2]) && memcmp(text + i, "%00", 3) != 0) {
            byte = (uint8_t)strtoul((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (byte != '/' || last != '/' || decoding != DECODE_PATH)
            buf_add_u8(out, byte);
        last = byte;
    }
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

static const char *literal_of(const json_t *matcher)
{
    const char *exact = json_text(matcher, "exact");
    return exact ? exact : json_text(matcher, "startsWith");
}

static bool matches_as(const json_t *matcher, const char *literal, const char *text,
                       bool ignores_case, const struct regex_set *regexes)
{
    if (!literal)
        return !matcher ||
               regex_set_matches(regexes, json_text(matcher, "regex"), ignores_case, text);
    size_t length = strlen(literal) + (json_text(matcher, "exact") != NULL);
    return (ignores_case ? strncasecmp : strncmp)(text, literal, length) == 0;
}

static bool matches(const json_t *matcher, const char *text, bool ignores_case,
                    const struct regex_set *regexes)
{
    return matches_as(matcher, literal_of(matcher), text, ignores_case, regexes);
}

/* A rule may spell a path with escapes too. */
static bool matches_path(const json_t *matcher, const char *path, const struct regex_set *regexes)
{
    AUTO_BUF struct buf decoded = {0};
    const char *literal = literal_of(matcher);
    if (literal)
        match_decode(&decoded, literal, strlen(literal), DECODE_PATH);
    return matches_as(matcher, literal && !decoded.failed ? buf_text(&decoded) : literal, path,
                      false, regexes);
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
           matches_path(json_object_get(match, "path"), request->path, regexes) &&
           has_each_pair(json_object_get(match, "queryString"), request->query, false, regexes) &&
           has_each_pair(json_object_get(match, "headers"), request->headers, true, regexes);
}
