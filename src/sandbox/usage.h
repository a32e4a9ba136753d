/*
 * usage.h: what a session has used, on its way from the host's accounting into its row.
 *
 * Trust:      the host's kernel measures all of it, and it is recorded however the session ends.
 * Durability: it is noted as it accrues. A crash loses the last few seconds of CPU time and
 * traffic, and up to a minute of an idle session's duration.
 */
#pragma once

#include "project/quota.h"
#include "sandbox/live.h"

int usage_start(struct service *service, struct err *e);

/* As usage_history_read, for a session that the caller holds. */
size_t usage_read_history(struct live_session *live,
                          struct usage_sample out[static USAGE_HISTORY_SAMPLES]);

struct final_usage {
    struct machine_usage machine;
    int64_t log_bytes;
    int64_t ended_at; /* when its guest was killed, by the same clock as the rest of its row */
};

/* Call it once, with the sandbox's lock, after the halt and before live_remove. */
struct final_usage usage_measure_final(struct live_session *live);
/* Fills in a row that is about to end. */
void usage_fill_row(const struct final_usage *usage, struct session_row *session);

/* Measures what the project uses of each quota that has a running total. */
int usage_of_project(struct service *service, const struct project_row *project,
                     int64_t used[static QUOTA_COUNT], struct err *e);
