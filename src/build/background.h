/*
 * background.h: a recipe's build that outlasts its request, and whose client polls.
 *
 * A task follows the build, writes its log and ends its row (catalog/builds.h). The logs lie in
 * claims/<project>/builds on the build's host.
 */
#pragma once

#include "build/request.h"

struct hearsay;

/* Fails the builds that the last daemon left, and starts the job that clears up. */
int background_builds_start(struct service *service, struct err *e);

/* Takes the request, and fills in what the row says. A refusal leaves the build waiting. */
int background_build_run(struct service *service, const struct build_row *row,
                         struct build_request *request, struct err *e);

/* These append JSON as guest/build_log.h describes it. A failed build always has a failure. */
int background_build_read_log(struct service *service, const struct build_row *row, int64_t first,
                              struct hearsay *out, struct err *e);
int background_build_read_failure(struct service *service, const struct build_row *row,
                                  struct hearsay *out, struct err *e);
