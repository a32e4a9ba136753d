/*
 * drive_access.h: a guest in which one request can work on a drive's files.
 *
 * That is the running sandbox that holds the drive, or else an exclusive sandbox on the blank
 * image, with no network. So the host's own code never reads a drive's filesystem.
 */
#pragma once

#include "cluster/placement.h"
#include "sandbox/exclusive.h"
#include "sandbox/wake.h"

/* It starts as zeros. */
struct drive_access {
    struct live_session *session;
    unsigned mount; /* the drive's place among that session's mounts */
    bool is_first;  /* its own sandbox is the first that the drive has had */
    struct exclusive_sandbox own;
};

/* Chooses the host on which drive_access_open can succeed. */
int drive_access_placement(struct service *service, const struct drive_row *drive, bool writes,
                           struct destination *out, struct err *e);
/*
 * Waits while the drive's holder is exclusive, starting or stopping, and after a deadline refuses
 * with REFUSED_DRIVE_ATTACHED. Call drive_access_close even after a failure.
 */
int drive_access_open(struct service *service, const struct drive_row *drive, bool writes,
                      const struct visitor *waiter, struct drive_access *out, struct err *e);
/*
 * Close the streams to the guest before these two. The first stops its own sandbox and saves the
 * drive. A running holder's drive is saved with that sandbox's own writes.
 */
int drive_access_save(struct drive_access *access, struct err *e);
/* It may be called twice. */
void drive_access_close(struct drive_access *access);
