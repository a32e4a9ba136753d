/*
 * usage_history.h: a live session's latest measurements. They last as long as the daemon runs it.
 *
 * Trust:   the host measures all of it.
 * Threads: safe to share.
 */
#pragma once

#include "base/buf.h"

/* At one sample in five seconds, this is half an hour. */
#define USAGE_HISTORY_SAMPLES 360

struct usage_sample {
    int64_t at;                        /* by the same clock as the session's row */
    int64_t cpu_ms;                    /* since its start */
    int64_t cpu_percent;               /* of one core, since the sample before */
    int64_t memory_bytes, cache_bytes; /* the first includes the second */
    int64_t written_bytes;             /* of its root disk, and in no snapshot yet */
    int64_t oom_kills;
    int64_t ingress_bytes, egress_bytes; /* at its gateway */
    int64_t port_ingress_bytes, port_egress_bytes;
};

/* It starts as zeros, but for `origin`. */
struct usage_history {
    pthread_mutex_t lock;
    struct usage_sample origin; /* stands for the sample before the first */
    struct buf samples;         /* oldest first */
};

/* Works out a new sample's `cpu_percent`. */
void usage_history_rate(struct usage_history *history, struct usage_sample *sample);
void usage_history_add(struct usage_history *history, const struct usage_sample *sample);
/* Returns how many samples it has copied, oldest first. */
size_t usage_history_read(struct usage_history *history,
                          struct usage_sample out[static USAGE_HISTORY_SAMPLES]);
void usage_history_free(struct usage_history *history);
