#include "sandbox/usage_history.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

/* A sample that was taken a moment ago is passed over, since so short a time gives no rate. */
void usage_history_rate(struct usage_history *history, struct usage_sample *sample)
{
    LOCKED(&history->lock);
    const struct usage_sample *samples = (const struct usage_sample *)history->samples.bytes;
    size_t count = history->samples.length / sizeof *samples;
    if (count > 0 && sample->at - samples[count - 1].at < SECOND_MS)
        count--;
    const struct usage_sample *before = count ? &samples[count - 1] : &history->origin;
    int64_t elapsed = MAX(sample->at - before->at, SECOND_MS);
    sample->cpu_percent = (100 * MAX(0, sample->cpu_ms - before->cpu_ms) + elapsed / 2) / elapsed;
}

void usage_history_add(struct usage_history *history, const struct usage_sample *sample)
{
    LOCKED(&history->lock);
    if (history->samples.length == USAGE_HISTORY_SAMPLES * sizeof *sample)
        buf_consume(&history->samples, sizeof *sample);
    buf_add(&history->samples, sample, sizeof *sample);
}

size_t usage_history_read(struct usage_history *history,
                          struct usage_sample out[static USAGE_HISTORY_SAMPLES])
{
    LOCKED(&history->lock);
    memcpy(out, buf_text(&history->samples), history->samples.length);
    return history->samples.length / sizeof *out;
}

void usage_history_free(struct usage_history *history)
{
    buf_free(&history->samples);
}
