#include "http/request_memory.h"

#include "base/clock.h"
#include "base/units.h"
#include "http/state.h"

enum { SMALL_SHARE_BYTES = 64 * 1024, WAIT_TIMEOUT_MS = 60 * SECOND_MS };

static struct memory_pools *pools_of(const struct request *request)
{
    return request->terms.pools ? request->terms.pools : &request->server->memory;
}

void request_memory_set(struct request *request, enum memory_use use, size_t bytes)
{
    size_t held = request->memory[use];
    if (bytes == held)
        return;
    struct memory_pools *pools = pools_of(request);
    LOCKED(&pools->lock);
    pools->used[use] = pools->used[use] - held + bytes;
    request->memory[use] = bytes;
    if (bytes < held)
        pthread_cond_broadcast(&pools->freed[use]);
}

static int refuse_for_memory(enum memory_use use, struct err *e)
{
    static const char *const what[] = {[MEMORY_BODIES] = "bodies",
                                       [MEMORY_PARSED] = "parsed bodies",
                                       [MEMORY_REPLIES] = "unread answers"};
    char limit[UNITS_TEXT_SIZE];
    if (use == MEMORY_DISK_READS)
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "a project may export or verify %d snapshots at once", MAX_DISK_READS);
    return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                      "a project's open requests may hold %s of %s; finish or close some",
                      size_format(limit, MEMORY_POOL_BYTES), what[use]);
}

int request_memory_reserve(struct request *request, enum memory_use use, size_t bytes,
                           struct err *e)
{
    size_t limit = use == MEMORY_DISK_READS     ? MAX_DISK_READS
                   : bytes <= SMALL_SHARE_BYTES ? MEMORY_POOL_BYTES
                                                : MEMORY_POOL_BYTES / 4 * 3;
    int64_t deadline = clock_steady_ms() + WAIT_TIMEOUT_MS;
    struct memory_pools *pools = pools_of(request);
    request_memory_set(request, use, 0);
    LOCKED(&pools->lock);
    while (pools->used[use] + bytes > limit) {
        bool woken =
            clock_wait_until(&pools->freed[use], &pools->lock, clock_steady_ms() + SECOND_MS);
        if (clock_steady_ms() >= deadline || (!woken && request_is_abandoned(request)))
            return refuse_for_memory(use, e);
    }
    pools->used[use] += bytes;
    request->memory[use] = bytes;
    return 0;
}
