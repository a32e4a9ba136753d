/*
 * monitor.h: saving and resuming a VM through QEMU's monitor (QMP).
 *
 * Trust: once a tenant's code has run in the VM, QEMU may have been taken over. Its replies only
 * end waits that have deadlines, or fail its own VM's snapshot. Their text is escaped, and only
 *        logged. The devices' state is bounded, and nothing but another confined QEMU reads it.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* One of the next three comes first on each monitor. */
int monitor_greet(int monitor, int64_t deadline, struct err *e);
/*
 * These move only the devices' state: the memory is in a file that QEMU has mapped. The state
 * passes through a socket, which every version of QEMU accepts, whereas QEMU 11 refuses a plain
 * file. Both leave the VM paused.
 */
int monitor_save(int monitor, int state_fd, int64_t deadline, struct err *e);
int monitor_load(int monitor, const struct buf *state, int64_t deadline, struct err *e);

/* Pauses a VM whose memory is private, and appends its devices' state for monitor_load. */
int monitor_pause(int monitor, size_t limit, struct buf *state, int64_t deadline, struct err *e);
/* Lets the VM run. It does not wait for the reply, which a later call passes over. */
void monitor_continue(int monitor);
