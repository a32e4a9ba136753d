#include "cleanrun/paths.h"

#include <limits.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

static bool is_plain_part(const char *part, size_t length)
{
    bool only_dots = length <= 2 && strspn(part, ".") >= length;
    return !only_dots && length <= NAME_MAX;
}

int path_check(const char *path, const char *field, struct err *e)
{
    if (!path || *path != '/')
        return err_bad_request(e, "`%s` must be an absolute path", field);
    if (strlen(path) >= PATH_MAX)
        return err_bad_request(e, "`%s` is longer than %d bytes", field, PATH_MAX - 1);
    if (text_equal(path, "/"))
        return 0;
    for (size_t length; *path; path += 1 + length) {
        length = strcspn(path + 1, "/");
        if (!is_plain_part(path + 1, length))
            return err_bad_request(e,
                                   "each part of `%s` must be a name of 1 to %d bytes, other than "
                                   "\".\" and \"..\"",
                                   field, NAME_MAX);
    }
    return 0;
}

int patterns_check(const json_t *patterns, struct err *e)
{
    if (json_array_size(patterns) > EXCLUSIONS_MAX)
        return err_bad_request(e, "`exclude` may have %d patterns", EXCLUSIONS_MAX);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        size_t length = json_string_length(json_array_get(patterns, i));
        if (length == 0 || length > EXCLUSION_MAX_BYTES)
            return err_bad_request(e, "each pattern in `exclude` must be a text of 1 to %d bytes",
                                   EXCLUSION_MAX_BYTES);
    }
    return 0;
}

static bool lies_within(const char *inner, const char *outer)
{
    const char *rest = text_after(inner, outer);
    return rest && (!*rest || *rest == '/');
}

bool paths_overlap(const char *a, const char *b)
{
    return lies_within(a, b) || lies_within(b, a);
}
