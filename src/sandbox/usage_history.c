#include "sandbox/usage_history.h"

#include <string.h>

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
