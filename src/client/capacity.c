#include "client/capacity.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/id.h"
#include "command/interrupt.h"
#include "command/output.h"

enum { FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 1000 };

bool capacity_await(struct capacity_wait *wait, const struct client *client, int result)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    const char *cause = json_text(client_error(client), "message");
    if (result != -EDQUOT || !cause || !call_has(wait->call, "wait-for-capacity"))
        return false;
    if (!atomic_flag_test_and_set(&told)) {
        progress_hide(wait->progress);
        print_notice("waiting for capacity: %s", cause);
        progress_show(wait->progress);
    }
    /* The pause is random, so that clients that were refused together do not retry together. */
    uint16_t chance;
    random_fill(&chance, sizeof chance);
    wait->pause_ms = MIN(MAX(2 * wait->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    clock_sleep_ms(wait->pause_ms / 2 + chance % (wait->pause_ms / 2));
    return !interrupt_status();
}
