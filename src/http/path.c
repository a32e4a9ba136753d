#include "http/path.h"

#include <microhttpd.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

/* Moves past the pattern's next "/part", and returns that part's length; 0 at the end. */
static size_t next_part(const char **pattern, const char **part)
{
    *part = *pattern + (**pattern == '/');
    size_t length = strcspn(*part, "/");
    *pattern = *part + length;
    return length;
}

unsigned url_path_fit(const struct url_path *path, const char *pattern)
{
    unsigned score = 1;
    for (size_t i = 0; i < path->part_count; i++) {
        const char *part;
        if (text_equal(pattern, "/"))
            return i + 1 == path->part_count && !*path->parts[i] ? score << 1 | 1 : 0;
        size_t length = next_part(&pattern, &part);
        bool literal =
            length == strlen(path->parts[i]) && memcmp(part, path->parts[i], length) == 0;
        if (length == 0 || !*path->parts[i] || (*part != '{' && !literal))
            return 0;
        score = score << 1 | (*part != '{');
    }
    return *pattern ? 0 : score;
}

/* What is decoded from a URL goes on as a C string, into JSON and into the database. */
static int check_encoding(const char *target, struct err *e)
{
    AUTO_FREE char *decoded = strdup(target);
    if (!decoded)
        return err_no_memory(e);
    size_t length = MHD_http_unescape(decoded);
    if (length != strlen(decoded))
        return err_bad_request(e, "the URL holds a NUL (%%00)");
    return text_is_utf8(decoded, length) ? 0 : err_bad_request(e, "the URL is not UTF-8");
}

int url_path_split(const char *target, struct url_path *out, struct err *e)
{
    if (check_encoding(target, e) < 0)
        return err_code(e);
    out->text = strndup(target, strcspn(target, "?"));
    if (!out->text)
        return err_no_memory(e);
    char *rest = out->text[0] == '/' ? out->text + 1 : NULL;
    while (rest && out->part_count < PATH_MAX_PARTS) {
        char *part = strsep(&rest, "/");
        MHD_http_unescape(part);
        out->parts[out->part_count++] = part;
    }
    return 0;
}

const char *url_path_param(const struct url_path *path, const char *pattern, const char *name)
{
    const char *part;
    for (size_t i = 0, length; (length = next_part(&pattern, &part)); i++) {
        if (*part == '{' &&
            (!name || (length == strlen(name) + 2 && memcmp(part + 1, name, length - 2) == 0)))
            return path->parts[i];
    }
    return NULL;
}
