/* router.h: from a method and a path to a route. */
#pragma once

#include "api/route.h"
#include "http/path.h"

struct route_match {
    const struct api *api;
    const struct route *route;
    struct url_path path;
};

/* Steps through every route of `apis`. The rest starts as zeros. */
struct route_cursor {
    const struct api *const *apis; /* points at the current route's */
    size_t table;
    const struct route *route;
};

bool route_cursor_next(struct route_cursor *cursor);
/* Fails, and names the route, if one has no placement or an access foreign to its API. */
int router_check_routes(const struct api *const *apis, struct err *e);

/*
 * `target` is as the client sent it; a leading /api is ignored. `taker` is the API that takes the
 * request for itself, or NULL. Only routes whose access is in the mask `accesses` exist. Refuses
 * with -ENOENT, or -ENOSYS if only the method is wrong.
 */
int router_match(const struct api *const *apis, const struct api *taker, const char *method,
                 const char *target, unsigned accesses, struct route_match *out, struct err *e);
