/*
 * firecracker_requests.h: what the daemon asks of a Firecracker's API. Each value in a request is a
 * constant, or comes from the machine's shape. `dir_fd` is the descriptor of FIRECRACKER_DIR.
 */
#pragma once

#include "base/buf.h"
#include "runtime/protocol.h"

/* Describes the machine and its devices, and starts it. */
int firecracker_boot(int dir_fd, const struct machine_shape *shape, int64_t deadline,
                     struct err *e);
/* Stands in for that, on the memory that the jail was given, and leaves the VM paused. */
int firecracker_load(int dir_fd, const struct buf *state, int64_t deadline, struct err *e);
/*
 * Pauses the VM, ends its vsock connections, and appends its state, which is opaque. The pages that
 * it has written since the last time, or since its start, are added to FIRECRACKER_DUMP.
 */
int firecracker_snapshot(int dir_fd, struct buf *state, int64_t deadline, struct err *e);
/*
 * Call it exactly once after one of those two. After any resume, Firecracker passes nothing on
 * vsock until the guest has taken note of a reset, and only a snapshot sends one.
 */
int firecracker_resume(int dir_fd, int64_t deadline, struct err *e);

/* Opens FIRECRACKER_STATE or FIRECRACKER_DUMP, if that is a plain file. Returns the descriptor. */
int firecracker_open_file(int dir_fd, const char *name, struct err *e);
