#include "base/exclusions.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

static bool starts_with_match(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* The double stars and the final slash of a .gitignore line add nothing to the rules here. */
static const char *plain_form(const char *pattern, char out[static EXCLUSION_MAX_BYTES + 1])
{
    const char *rest = text_after(pattern, "**/");
    text_copy(out, EXCLUSION_MAX_BYTES + 1, rest ? rest : pattern);
    while (text_ends_with(out, "/") || text_ends_with(out, "/**"))
        *strrchr(out, '/') = '\0';
    return out;
}

static bool matches(const char *pattern, const char *top, const char *within)
{
    if (*pattern == '/') {
        char whole[2 * PATH_MAX];
        TEXT_FORMAT(whole, "%s%s", text_equal(top, "/") ? "" : top, within);
        return starts_with_match(pattern, whole);
    }
    if (text_after(pattern, "./"))
        return starts_with_match(pattern + 1, within);
    for (const char *slash = within; slash; slash = strchr(slash + 1, '/')) {
        if (starts_with_match(pattern, slash + 1))
            return true;
    }
    return false;
}

bool exclusions_match(const struct exclusions *exclusions, const char *within)
{
    char plain[EXCLUSION_MAX_BYTES + 1];
    for (const char *const *pattern = exclusions->patterns; *within && *pattern; pattern++) {
        if (matches(plain_form(*pattern, plain), exclusions->top, within))
            return true;
    }
    return false;
}
