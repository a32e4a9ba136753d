#include "project/placeholders.h"

#include <ctype.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

int placeholder_find(const char *text, struct placeholder *out, struct err *e)
{
    if (!(out->start = strstr(text, "${e2b.")))
        return 0;
    const char *name = text_after(out->start, PLACEHOLDER_START);
    const char *end = name ? strstr(name, PLACEHOLDER_END) : NULL;
    if (!end || !TEXT_FORMAT(out->name, "%.*s", (int)(end - name), name) ||
        !name_is_valid(out->name))
        return err_bad_request(e,
                               "the only placeholder is " PLACEHOLDER_START "NAME" PLACEHOLDER_END
                               ", with a name of 1 to 128 letters, digits, '_' and '-'");
    for (char *letter = out->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    out->end = end + strlen(PLACEHOLDER_END);
    return 1;
}
