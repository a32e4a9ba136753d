/*
 * usage.h: what a session has used, on its way from the host's accounting into its row.
 *
 * Trust:      the host's kernel measures all of it, and it is recorded however the session ends.
 * Durability: it is noted as it accrues. A crash loses the last few seconds of CPU time and
 * traffic, and up to a minute of an idle session's duration.
 */
#pragma once

#include "sandbox/live.h"

int usage_start(struct service *service, struct err *e);

struct final_usage {
    struct machine_usage machine;
    int64_t log_bytes;
    int64_t ended_at; /* when its guest was killed, by the same clock as the rest of its row */
};

/* At the gate, once: after the halt, and before live_remove. */
struct final_usage usage_measure_final(struct live_session *live);
/* Fills in a row that is about to end, with the size of its overlays too. */
void usage_fill_row(struct service *service, const struct final_usage *usage,
                    struct session_row *session);

/* What the overlays in disks/<disk_name> take on the host's disk. */
int64_t overlays_measure(struct service *service, const char *disk_name);
