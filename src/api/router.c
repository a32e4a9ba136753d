#include "api/router.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

bool route_cursor_next(struct route_cursor *cursor)
{
    if (cursor->route && (++cursor->route)->method)
        return true;
    cursor->table += cursor->route != NULL;
    for (; *cursor->apis; cursor->apis++, cursor->table = 0) {
        if ((cursor->route = (*cursor->apis)->tables[cursor->table]))
            return true;
    }
    return false;
}

static bool takes_method(const struct route *route, const char *method)
{
    return text_equal(route->method, method) || (route->answers_head && text_equal(method, "HEAD"));
}

int router_match(const struct api *const *apis, const struct api *taker, const char *method,
                 const char *target, unsigned accesses, struct route_match *out, struct err *e)
{
    out->api = taker;
    out->route = taker ? taker->fallback : NULL;
    if (taker && !taker->tables[0])
        return 0;
    if (url_path_split(target + (text_after(target, "/api/") ? strlen("/api") : 0), &out->path, e) <
        0)
        return err_code(e);
    unsigned best = 0;
    for (struct route_cursor at = {.apis = apis}; route_cursor_next(&at);) {
        const struct route *route = at.route;
        bool serves = taker ? *at.apis == taker : !(*at.apis)->takes;
        unsigned score = serves && (accesses & MAY(route->access))
                             ? url_path_fit(&out->path, route->pattern)
                             : 0;
        if (score > best) {
            best = score;
            out->api = *at.apis;
            out->route = NULL;
        }
        if (score && score == best && takes_method(route, method)) {
            out->api = *at.apis;
            out->route = route;
        }
    }
    if (!out->route && taker)
        out->route = taker->fallback;
    if (out->route)
        return 0;
    int shown = (int)strnlen(target, 200), path = (int)strcspn(target, "?");
    shown = path < shown ? path : shown;
    if (!best)
        return err_not_found(e, "there is no route %.*s", shown, target);
    return err_refuse(e, -ENOSYS, REFUSED_METHOD_NOT_ALLOWED, "%.*s does not take %.16s", shown,
                      target, method);
}

int router_check_routes(const struct api *const *apis, struct err *e)
{
    for (struct route_cursor at = {.apis = apis}; route_cursor_next(&at);) {
        if (!at.route->runs_on)
            return err_set(e, -EINVAL, "the route %s %s does not say on which host it runs",
                           at.route->method, at.route->pattern);
        if (!((*at.apis)->accesses & MAY(at.route->access)))
            return err_set(e, -EINVAL, "the route %s %s has an access that its API cannot check",
                           at.route->method, at.route->pattern);
    }
    return 0;
}
