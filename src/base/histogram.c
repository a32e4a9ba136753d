#include "base/histogram.h"

#include <stddef.h>

#include "base/clock.h"

const int64_t histogram_bounds[HISTOGRAM_BOUNDS] = {5,   10,   25,   50,    100,   250,
                                                    500, 1000, 2500, 10000, 30000, 120000};

void histogram_add_since(struct histogram *histogram, int64_t started_at)
{
    int64_t duration = clock_steady_ms() - started_at;
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && duration > histogram_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->total_ms += duration;
}
