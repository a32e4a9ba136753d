#include "disk/server/retry.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

#define PAUSE_MS 100
#define OUTAGE_PAUSE_MS 250
/* Failures are logged at most this often, since a guest can repeat one without end. */
#define LOG_INTERVAL_MS SECOND_MS
#define REVIEW_TIMEOUT_MS (10 * SECOND_MS)
/* A guest may have thousands of writes queued, and they should not each wait to be refused. */
#define REFUSING_MS SECOND_MS

static void log_failure(struct retry_policy *policy, int result, const struct err *e)
{
    int64_t now = clock_steady_ms(), next = policy->next_log_at;
    if (now < next ||
        !atomic_compare_exchange_strong(&policy->next_log_at, &next, now + LOG_INTERVAL_MS))
        return;
    if (result == OVER_QUOTA)
        log_info("serving a disk: %s", e->text);
    else
        log_error("serving a disk: %s", e->text);
}

static bool may_wait_for_space(struct retry *retry, int64_t now)
{
    struct retry_policy *policy = retry->policy;
    if (!retry->full_since)
        retry->full_since = now;
    if (now - retry->full_since >= policy->full_wait_ms &&
        !atomic_exchange(&policy->gauge->out_of_space, 1))
        log_error("the data directory has been full for %" PRId64 " ms, so a sandbox must stop",
                  policy->full_wait_ms);
    return !policy->gauge->out_of_space;
}

/* Freed room shows only after a review. Two are awaited, as the first may measure too early. */
static bool may_wait_for_review(struct retry *retry, int64_t now)
{
    struct retry_policy *policy = retry->policy;
    if (!retry->over_quota_since) {
        retry->over_quota_since = now;
        retry->reviews = policy->budget->reviews;
    }
    bool reviewed = policy->budget->reviews - retry->reviews >= 2;
    if (now >= policy->refusing_until && now - retry->over_quota_since < REVIEW_TIMEOUT_MS &&
        (!reviewed || allowance_left(&policy->budget->overlays) >= (int64_t)VOLUME_MAX_WRITE))
        return true;
    policy->refusing_until = now + REFUSING_MS;
    return false;
}

bool retry_wanted(struct retry *retry, int result, const struct err *e)
{
    if (result >= 0)
        return false;
    int64_t now = clock_steady_ms();
    bool outage = result == -EAGAIN || result == -ESTALE;
    bool wanted = outage || (means_disk_is_full(result) && may_wait_for_space(retry, now)) ||
                  (result == OVER_QUOTA && may_wait_for_review(retry, now));
    if (result != OVER_QUOTA || !wanted)
        log_failure(retry->policy, result, e);
    if (wanted)
        clock_sleep_ms(outage ? OUTAGE_PAUSE_MS : PAUSE_MS);
    return wanted;
}
