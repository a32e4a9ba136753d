#include "audit/patterns.h"

#include <fnmatch.h>
#include <string.h>

void patterns_free(struct patterns *patterns)
{
    buf_free(&patterns->text);
}

int patterns_read(const struct call *call, const char *flag, struct patterns *out, struct err *e)
{
    const char *value;
    for (size_t i = 0; (value = call_value_at(call, flag, i)); i++)
        buf_format(&out->text, "%s,", value);
    if (out->text.length == 0)
        return buf_check(&out->text, e);
    for (char *rest, *name = strtok_r(out->text.bytes, ",", &rest); name;
         name = strtok_r(NULL, ",", &rest)) {
        if (out->count == PATTERNS_MAX)
            return err_wrong_call(e, "--%s takes at most %d names", flag, PATTERNS_MAX);
        out->list[out->count++] = name + strspn(name, " ");
    }
    return buf_check(&out->text, e);
}

bool patterns_cover(const struct patterns *patterns, const char *name)
{
    AUTO_FREE char *path = patterns && patterns->count ? strdup(name) : NULL;
    for (char *cut = path ? path + strlen(path) : NULL; cut; cut = strrchr(path, '.')) {
        *cut = '\0';
        for (size_t i = 0; i < patterns->count; i++) {
            if (fnmatch(patterns->list[i], path, 0) == 0)
                return true;
        }
    }
    return false;
}
