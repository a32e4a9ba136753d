#include "net/domain.h"

#include <string.h>

#include "base/text.h"

#define LABEL_MAX 63

bool domain_is_valid(const char *name)
{
    if (strlen(name) >= DOMAIN_SIZE)
        return false;
    for (;; name++) {
        size_t length =
            strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
        if (length == 0 || length > LABEL_MAX)
            return false;
        name += length;
        if (*name != '.')
            return *name == '\0';
    }
}

bool domain_pattern_is_valid(const char *pattern)
{
    const char *parent = text_after(pattern, "*.");
    return text_equal(pattern, "*") || domain_is_valid(parent ? parent : pattern);
}

bool domain_matches(const char *pattern, const char *name)
{
    const char *suffix = text_after(pattern, "*");
    if (!suffix)
        return strcasecmp(pattern, name) == 0;
    size_t length = strlen(name), suffix_length = strlen(suffix);
    return length > suffix_length && strcasecmp(name + length - suffix_length, suffix) == 0;
}
