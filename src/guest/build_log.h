/*
 * build_log.h: what a build that outlasts its request has to say, in files under claims/.
 *
 * The log has an entry on each line: {"timestamp", "level", "message"}, and "guestReported" for a
 * line that a step printed. A second file has the failure: {"message", "step"}.
 *
 * Trust:   both hold what guests have said, so they are read only as hearsay.
 * Threads: a log has one writer. Anyone may read it meanwhile.
 */
#pragma once

#include "guest/hearsay.h"
#include "guest/output.h"

#define BUILD_LOG_MAX_BYTES (4u << 20)
#define BUILD_LOG_PAGE_BYTES (256u << 10)

/* The build must give its steps' output in this format. */
extern const struct output_format build_log_format;

struct build_log;

int build_log_create(int dir_fd, const char *id, struct build_log **out, struct err *e);
void build_log_close(struct build_log *log);
DEFINE_DROP(struct build_log *, build_log_close)

/* Takes whole lines of build/events.h. What there is no room for is left out. */
void build_log_add(struct build_log *log, struct hearsay *events);
/* Returns the "line" of the last step that began, which is the host's own number. */
int64_t build_log_last_step(const struct build_log *log);
/* `failure` is NULL after a success. */
void build_log_end(struct build_log *log, const char *failure, const char *step);

/* Appends a page of entries from number `first` on, with commas between. A missing log has none. */
int build_log_read(int dir_fd, const char *id, int64_t first, struct hearsay *out, struct err *e);
/* Appends the failure. Returns 1, or 0 if none is on record. */
int build_log_read_failure(int dir_fd, const char *id, struct hearsay *out, struct err *e);
