/*
 * exclusive.h: a sandbox that lasts for one request, and that only that request can reach.
 *
 * It is admitted, counted, listed and timed out like any other. But every call on its session is
 * refused, whoever makes it, so what happens inside is what the one request asked for. Deleting
 * it still works. After a crash, recovery removes it.
 */
#pragma once

#include "sandbox/sandboxes.h"

#define err_exclusive(e)                                                                           \
    err_refuse(                                                                                    \
        e, -EEXIST, REFUSED_EXCLUSIVE,                                                             \
        "this sandbox belongs to a clean run, an import, a build or a call on a volume; it can "   \
        "only be deleted")

struct exclusive_sandbox {
    struct sandbox_view view; /* as it was when it started */
    struct live_session *session;
};

/* Call exclusive_close even after a failure. */
int exclusive_open(struct service *service, const char *project, const struct sandbox_spec *spec,
                   struct exclusive_sandbox *out, struct err *e);
/* Stops it, saves its drives, and snapshots its disk. `lifetime` may be LIFETIME_UNSET. */
int exclusive_snapshot(struct exclusive_sandbox *exclusive, enum snapshot_method method,
                       int64_t lifetime, struct snapshot_row *out, struct err *e);
/* Stops it and saves its drives, for a caller that has to know whether that worked. */
int exclusive_stop(struct exclusive_sandbox *exclusive, struct err *e);
/* Saves its drives and deletes it. Close the streams to its guest first. It may be called twice. */
void exclusive_close(struct exclusive_sandbox *exclusive);
