/*
 * usage.h: what a session has used, on its way from the host's accounting into its row.
 *
 * Trust:      the host's kernel measures all of it, and it is recorded however the session ends.
 * Durability: it is noted as it accrues, and metered each minute. A guest that outlives a crash
 * loses nothing. One that ends with no daemon is counted up to its last note.
 */
#pragma once

#include "project/quota.h"
#include "project/scope.h"
#include "records/page.h"
#include "sandbox/live.h"

int usage_start(struct service *service, struct err *e);

/* What a running session's row says that it uses. */
struct usage_sample usage_of_row(const struct session_row *session);
void usage_put_in_row(const struct usage_sample *sample, struct session_row *session);
/* Brings that up to date in the caller's copy, if the session runs on this host. */
void usage_refresh(struct service *service, struct session_row *session);
/* As page_visit, for the running sessions of a project, or with NULL of all. */
int usage_list_running(struct service *service, const char *project, const struct scope *scope,
                       const struct page_request *page, struct buf *next, struct err *e);

/* As usage_history_read, for a session that the caller holds. */
size_t usage_read_history(struct live_session *live,
                          struct usage_sample out[static USAGE_HISTORY_SAMPLES]);

struct final_usage {
    struct machine_usage machine;
    int64_t port_ingress, port_egress, log_bytes;
    int64_t ended_at; /* when its guest was killed, by the same clock as the rest of its row */
};

/* Call it once, with the sandbox's lock, after the halt and before live_remove. */
struct final_usage usage_measure_final(struct live_session *live);
/* Fills in a row that is about to end. */
void usage_fill_row(const struct final_usage *usage, struct session_row *session);

/* Measures what the project uses of each quota that has a running total. */
int usage_of_project(struct service *service, const struct project_row *project,
                     int64_t used[static QUOTA_COUNT], struct err *e);
