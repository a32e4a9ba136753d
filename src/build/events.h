/*
 * events.h: the lines that a build sends its client, and whether the build may go on.
 *
 * Trust:   the lines hold what steps have printed, so they are hearsay, and only a reply takes
 * them. Threads: the build's thread adds and ends. The request's thread reads and cancels.
 */
#pragma once

#include "dockerfile/dockerfile.h"
#include "service/service.h"

/* No wait of a build is longer than this without a call of events_check. */
#define BUILD_LOOK_EVERY_MS 250

struct hearsay;
struct build_events;

/* NULL if memory ran out. */
struct build_events *events_new(struct service *service, int64_t timeout_ms);
void events_free(struct build_events *events);

/* Refuses once the build is cancelled or out of time, or the daemon is closing. */
int events_check(void *events, struct err *e);
int64_t events_time_left(const struct build_events *events);

/*
 * Sets the instruction that the next lines are about, or NULL, and returns the one before. It is
 * announced only with the first of them, so that a stage which it waits for is shown before it.
 */
const struct instruction *events_set_step(struct build_events *events,
                                          const struct instruction *instruction);
/* These wait while the client is far behind. The first only makes the announcement. */
int events_announce(struct build_events *events, struct err *e);
int events_add(struct build_events *events, json_t *line, struct err *e); /* takes `line` */
int events_note(struct build_events *events, struct err *e, const char *format, ...) PRINTF(3, 4);
int events_pass_on(struct build_events *events, struct hearsay *lines, struct err *e);

/* `failure` is NULL after a success. */
void events_end(struct build_events *events, const struct err *failure);

/*
 * Returns 1 with more lines, 0 or the build's failure after the last, or -EAGAIN at the deadline.
 */
int events_read(struct build_events *events, struct hearsay *out, int64_t deadline, struct err *e);
void events_cancel(struct build_events *events);
