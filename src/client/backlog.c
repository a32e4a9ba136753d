#include "client/backlog.h"

#include "base/clock.h"

enum { PERIOD_MS = 900, REPLAY_BYTES_PER_PERIOD = 32 << 10 };

void backlog_begin(struct backlog *backlog)
{
    *backlog = (struct backlog){.period_start = clock_steady_ms()};
}

void backlog_note_output(struct backlog *backlog, size_t length, int64_t busy_ms)
{
    backlog->period_start += busy_ms;
    backlog->period_bytes += length;
}

bool backlog_has_ended(struct backlog *backlog)
{
    if (!backlog->period_start || clock_steady_ms() - backlog->period_start < PERIOD_MS)
        return false;
    if (backlog->period_bytes < REPLAY_BYTES_PER_PERIOD)
        return true;
    backlog_begin(backlog);
    return false;
}
