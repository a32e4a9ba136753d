/* router.h: from a method and a path to a route. */
#pragma once

#include "api/request.h"

#define ROUTE_MAX_PARTS 12

struct route_match {
    const struct route *route;
    char *text;                         /* holds the parts */
    const char *parts[ROUTE_MAX_PARTS]; /* each decoded by itself, so that %2F does not split one */
    size_t part_count;
};

/*
 * `target` is as the client sent it; a leading /api is ignored. Only routes whose access is in the
 * mask `accesses` exist. Refuses with -ENOENT, or -ENOSYS if only the method is wrong.
 */
int router_match(const char *method, const char *target, unsigned accesses, struct route_match *out,
                 struct err *e);
/* The part that stands where the pattern has {name}, or NULL. */
const char *route_match_param(const struct route_match *match, const char *name);

/* Each route in turn, then NULL. */
const struct route *route_at(size_t index);
