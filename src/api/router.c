#include "api/router.h"

#include <microhttpd.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

extern const struct route *const __start_route_tables[];
extern const struct route *const __stop_route_tables[];

const struct route *route_at(size_t index)
{
    for (const struct route *const *table = __start_route_tables; table < __stop_route_tables;
         table++) {
        for (const struct route *route = *table; route->method; route++) {
            if (index-- == 0)
                return route;
        }
    }
    return NULL;
}

/* Moves past the pattern's next "/part", and returns that part's length; 0 at the end. */
static size_t next_part(const char **pattern, const char **part)
{
    *part = *pattern + (**pattern == '/');
    size_t length = strcspn(*part, "/");
    *pattern = *part + length;
    return length;
}

/* 0 if it does not fit. Otherwise higher for literal parts, the earlier the more so. */
static unsigned fit(const char *pattern, const struct route_match *match)
{
    unsigned score = 1;
    for (size_t i = 0; i < match->part_count; i++) {
        const char *part;
        size_t length = next_part(&pattern, &part);
        bool literal =
            length == strlen(match->parts[i]) && memcmp(part, match->parts[i], length) == 0;
        if (length == 0 || !*match->parts[i] || (*part != '{' && !literal))
            return 0;
        score = score << 1 | (*part != '{');
    }
    return *pattern ? 0 : score;
}

static bool is_utf8(const char *text)
{
    size_t left = strlen(text);
    for (size_t length; (length = utf8_length((const uint8_t *)text, left)); left -= length)
        text += length;
    return left == 0;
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
    return is_utf8(decoded) ? 0 : err_bad_request(e, "the URL is not UTF-8");
}

static int split_path(const char *target, struct route_match *out, struct err *e)
{
    if (text_after(target, "/api/"))
        target += strlen("/api");
    out->text = strndup(target, strcspn(target, "?"));
    if (!out->text)
        return err_no_memory(e);
    char *rest = out->text[0] == '/' ? out->text + 1 : NULL;
    while (rest && out->part_count < ROUTE_MAX_PARTS) {
        char *part = strsep(&rest, "/");
        MHD_http_unescape(part);
        out->parts[out->part_count++] = part;
    }
    return 0;
}

static bool takes_method(const struct route *route, const char *method)
{
    return text_equal(route->method, method) || (route->answers_head && text_equal(method, "HEAD"));
}

int router_match(const char *method, const char *target, unsigned accesses, struct route_match *out,
                 struct err *e)
{
    if (check_encoding(target, e) < 0 || split_path(target, out, e) < 0)
        return err_code(e);
    unsigned best = 0;
    const struct route *route;
    for (size_t i = 0; (route = route_at(i)); i++) {
        unsigned score = accesses & 1u << route->access ? fit(route->pattern, out) : 0;
        if (score > best) {
            best = score;
            out->route = NULL;
        }
        if (score && score == best && takes_method(route, method))
            out->route = route;
    }
    int shown = (int)strnlen(target, 200), path = (int)strcspn(target, "?");
    shown = path < shown ? path : shown;
    if (!best)
        return err_not_found(e, "there is no route %.*s", shown, target);
    if (!out->route)
        return err_refuse(e, -ENOSYS, "method_not_allowed", "%.*s does not take %.16s", shown,
                          target, method);
    return 0;
}

const char *route_match_param(const struct route_match *match, const char *name)
{
    const char *pattern = match->route->pattern, *part;
    for (size_t i = 0, length; (length = next_part(&pattern, &part)); i++) {
        if (*part == '{' && length == strlen(name) + 2 && memcmp(part + 1, name, length - 2) == 0)
            return match->parts[i];
    }
    return NULL;
}
