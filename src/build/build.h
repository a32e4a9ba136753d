/*
 * build.h: a build or a pull, which ends as one of the project's own images.
 *
 * It runs on a thread of its own, for as long as its caller stays. Its steps run one at a time,
 * each in an exclusive sandbox. Only its row and the steps that were cached outlast a crash.
 *
 * Threads: these calls are for one thread at a time: a request's, or that of build/background.h.
 */
#pragma once

#include "build/request.h"

struct build;
struct hearsay;

/* Counts one more build against the project's quota, before anything is read for it. */
int build_open(struct service *service, const char *project, struct build **out, struct err *e);
/* Cancels it if it still runs, and waits until its sandbox has gone. */
void build_close(struct build *build);
DEFINE_DROP(struct build *, build_close)

/* Takes the request. Refuses a Dockerfile that no build could honour. */
int build_describe(struct build *build, struct build_request *request, struct err *e);
/* Takes more of the context, as build/context.h describes it. */
int build_receive(struct build *build, const void *bytes, size_t length, struct err *e);
int build_start(struct build *build, struct err *e);

/*
 * Appends more lines. Returns 1, or -EAGAIN at the deadline. After the last it returns the build's
 * failure, or 0, and the image can then be had.
 */
int build_read(struct build *build, struct hearsay *lines, int64_t deadline, struct err *e);
const char *build_name(const struct build *build);
const struct project_image_row *build_result(const struct build *build);
