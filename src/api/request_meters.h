/*
 * request_meters.h: the replies that this process has given, by route.
 *
 * Only the router's own patterns label them, so no client can add a series.
 */
#pragma once

#include "api/route.h"
#include "base/histogram.h"

#define STATUS_CLASSES 6

struct route_meter {
    const struct route *route;                /* NULL for requests that matched none */
    _Atomic uint64_t replies[STATUS_CLASSES]; /* index 2 counts 200 to 299, and so on */
    struct histogram durations;
    struct route_meter *next;
};

void request_meters_note(const struct route *route, unsigned status, bool is_host_fault,
                         int64_t started_at);
/* The routes that have been asked for so far. Entries are never removed. */
const struct route_meter *request_meters(void);
/* The requests that failed because of this host, and not because of a tenant or a guest. */
uint64_t request_meters_host_faults(void);
