#include "net/domain.h"

#include <string.h>

#include "base/text.h"

#define LABEL_MAX 63

static bool has_valid_labels(const char *name, bool may_have_wildcards)
{
    for (;; name++) {
        size_t length =
            may_have_wildcards && *name == '*'
                ? 1
                : strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
        if (length == 0 || length > LABEL_MAX)
            return false;
        name += length;
        if (*name != '.')
            return *name == '\0';
    }
}

bool domain_is_valid(const char *name)
{
    return strlen(name) < DOMAIN_SIZE && has_valid_labels(name, false);
}

bool domain_pattern_is_valid(const char *pattern)
{
    const char *parent = text_after(pattern, "*.");
    return strlen(parent ? parent : pattern) < DOMAIN_SIZE && has_valid_labels(pattern, true);
}

static const char *label_before(const char *text, const char *end)
{
    const char *dot = memrchr(text, '.', (size_t)(end - text));
    return dot ? dot + 1 : text;
}

bool domain_matches(const char *pattern, const char *name)
{
    const char *pattern_end = strchr(pattern, '\0'), *name_end = strchr(name, '\0');
    for (;;) {
        const char *wanted = label_before(pattern, pattern_end),
                   *label = label_before(name, name_end);
        size_t length = (size_t)(name_end - label);
        bool is_wildcard = *wanted == '*';
        if (length == 0 || (!is_wildcard && ((size_t)(pattern_end - wanted) != length ||
                                             strncasecmp(wanted, label, length) != 0)))
            return false;
        if (wanted == pattern || label == name)
            return wanted == pattern && (is_wildcard || label == name);
        pattern_end = wanted - 1;
        name_end = label - 1;
    }
}

bool endpoint_parse(const char *text, struct endpoint *out)
{
    const char *colon = strchrnul(text, ':');
    uint64_t port = HTTPS_PORT;
    if (*colon && (!text_to_u64(colon + 1, &port) || port == 0 || port > UINT16_MAX))
        return false;
    out->port = (uint16_t)port;
    return TEXT_FORMAT(out->pattern, "%.*s", (int)(colon - text), text) &&
           domain_pattern_is_valid(out->pattern);
}

bool endpoint_list_matches(const json_t *endpoints, const char *name, uint16_t port)
{
    for (size_t i = 0; i < json_array_size(endpoints); i++) {
        struct endpoint one;
        if (endpoint_parse(json_string_value(json_array_get(endpoints, i)), &one) &&
            one.port == port && domain_matches(one.pattern, name))
            return true;
    }
    return false;
}

size_t domain_pattern_weight(const char *pattern)
{
    size_t weight = 0;
    for (; *pattern; pattern++)
        weight += *pattern != '*';
    return weight;
}
