/*
 * builds.h: the records of builds. A function that takes a name knows only templates' builds,
 * which outlast their requests, and which build/background.h runs.
 *
 * Such a build waits for its files and its recipe, runs, and ends. All of that happens on one host.
 * Another project's build is refused exactly as one that does not exist.
 *
 * Trust: a row holds the tenant's request and the host's own times. Whether a build has failed
 *        follows from what its steps reported; the reason is in its log, and never here.
 */
#pragma once

#include "base/clock.h"
#include "records/page.h"
#include "service/service.h"

#define BUILD_MAX_WAIT HOUR_MS
#define BUILD_MAX_RUN HOUR_MS
/* For a build of another kind, whose request sets its time. */
#define BUILD_MAX_FOLLOWED_RUN DAY_MS

/*
 * Adds a build, of which the caller has set the project, the kind, the names and the size. A
 * template's waits, and gets the host of any other that waits under its name, since the two share
 * their uploads. Any other runs, here.
 */
int builds_add(struct service *service, struct build_row *build, struct err *e);
/* Refuses with -ENOENT. One whose host has gone reads as failed. */
int builds_find(struct service *service, const char *project, const char *name, const char *id,
                struct build_row *out, struct err *e);
/* Finds the newest that waits under the name. Returns 1, or 0 if there is none. */
int builds_find_waiting(struct service *service, const char *project, const char *name,
                        struct build_row *out, struct err *e);
/* Refuses if the build has been cancelled, or given up for lost. */
int builds_check_running(struct transaction *transaction, const char *id, struct err *e);
/* Returns 1, or 0 if the row no longer has the status that `build` has. */
int builds_move(struct service *service, struct build_row *build, enum build_status to,
                struct err *e);

/* `statuses` and `ids` are lists with commas between, or NULL for all. */
int builds_list(struct service *service, const char *project, const char *name,
                const char *statuses, const char *ids, const struct page_request *page,
                struct buf *next, struct err *e);
/* Visits a page of the project's builds of every kind. */
int builds_list_all(struct service *service, const char *project, const struct page_request *page,
                    struct buf *next, struct err *e);
int builds_count(struct service *service, const char *project, const char *name, int64_t *out,
                 struct err *e);
/* Makes each name that has builds a key of the object `names`. */
int builds_collect_names(struct service *service, const char *project, json_t *names,
                         struct err *e);
/* Returns how many there were. Those that run are cancelled within a few seconds. */
int builds_remove(struct service *service, const char *project, const char *name, struct err *e);

/* Fails those that are overdue or whose host has gone, and after a start those that ran here. */
int builds_fail_abandoned(struct service *service, bool has_just_started, struct err *e);

/* Spells 32 hexadecimal digits as a build's id. */
void build_id_spell(const char *digits, char out[static BUILD_ID_SIZE]);
bool build_id_is_valid(const char *text);
