/*
 * exclusive.h: a sandbox that lasts for one request, and that only that request can reach.
 *
 * It is admitted, counted, listed and timed out like any other. But every call on its session is
 * refused, whoever makes it, so what happens inside is what the one request asked for. Deleting
 * it still works. After a crash, recovery removes it.
 */
#pragma once

#include "sandbox/sandboxes.h"

/* In a sandbox's settings. No request can set or clear it. */
#define SETTING_SEALED "sealed"

#define err_sealed(e)                                                                              \
    err_refuse(e, -EEXIST, "sandbox_sealed",                                                       \
               "this sandbox belongs to a clean run or an import; it can only be deleted")

struct sealed {
    struct sandbox_view view; /* as it was when it started */
    struct live_session *session;
};

/* `body` is that of a create. Call sealed_close even after a failure. */
int sealed_open(struct service *service, const char *project, const json_t *body,
                struct sealed *out, struct err *e);
/* Stops it, and keeps its disk. `lifetime` is NULL for the default. */
int sealed_snapshot(struct sealed *sealed, const int64_t *lifetime, struct snapshot_row *out,
                    struct err *e);
/* Deletes it. Close the streams to its guest first. It may be called twice. */
void sealed_close(struct sealed *sealed);
