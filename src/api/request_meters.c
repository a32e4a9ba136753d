#include "api/request_meters.h"

#include <pthread.h>

#include "base/scope.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct route_meter *meters;
static _Atomic uint64_t host_faults;

static struct route_meter *find_or_add(const struct route *route)
{
    LOCKED(&lock);
    struct route_meter *meter = meters;
    while (meter && meter->route != route)
        meter = meter->next;
    if (!meter && (meter = malloc(sizeof *meter))) {
        *meter = (struct route_meter){.route = route, .next = meters};
        meters = meter;
    }
    return meter;
}

void request_meters_note(const struct route *route, unsigned status, bool is_host_fault,
                         int64_t started_at)
{
    host_faults += is_host_fault;
    struct route_meter *meter = find_or_add(route);
    if (!meter)
        return;
    meter->replies[status / 100 % STATUS_CLASSES]++;
    histogram_add_since(&meter->durations, started_at);
}

const struct route_meter *request_meters(void)
{
    LOCKED(&lock);
    return meters;
}

uint64_t request_meters_host_faults(void)
{
    return host_faults;
}
