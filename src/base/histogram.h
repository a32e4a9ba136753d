/* histogram.h: counts durations in fixed buckets. A zeroed one is empty; threads may share it. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BOUNDS 12

/* The longest duration of each bucket, in milliseconds. One more bucket takes the rest. */
extern const int64_t histogram_bounds[HISTOGRAM_BOUNDS];

struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS + 1];
    _Atomic int64_t total_ms;
};

/* Counts the time from `started_at`, on the steady clock, until now. */
void histogram_add_since(struct histogram *histogram, int64_t started_at);
