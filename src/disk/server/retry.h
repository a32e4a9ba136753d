/*
 * retry.h: whether a request that has failed is tried again.
 *
 * An error makes the guest's filesystem give up, where a delay does it no harm. So a request waits
 * out an outage of the store, waits a while for room in a full data directory, and waits for the
 * daemon to measure again before it is refused for the project's quota.
 *
 * Threads: safe to share; each request has a struct retry of its own.
 */
#pragma once

#include "disk/volume.h"

struct retry_policy {
    struct volume_gauge *gauge;
    const struct disk_budget *budget;
    int64_t full_wait_ms;
    _Atomic int64_t next_log_at, refusing_until; /* on the steady clock */
};

struct retry {
    struct retry_policy *policy;
    int64_t full_since, over_quota_since;
    uint64_t reviews; /* the budget's count at `over_quota_since` */
};

/* Logs a failure. Returns true, after a pause, if the request should be tried again. */
bool retry_wanted(struct retry *retry, int result, const struct err *e);
