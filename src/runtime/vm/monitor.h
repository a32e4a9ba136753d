/*
 * monitor.h: saving and resuming a VM through QEMU's monitor (QMP).
 *
 * Trust: the monitor is used only before a VM has its boot configuration, and so before any
 *        tenant's code has run in it. It is closed for good afterwards.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

/*
 * These move only the devices' state: the memory is in a file that QEMU has mapped. The state
 * passes through a socket, which every version of QEMU accepts, whereas QEMU 11 refuses a plain
 * file.
 */
int monitor_save(int monitor, int state_fd, int64_t deadline, struct err *e);
int monitor_resume(int monitor, int state_fd, int64_t deadline, struct err *e);
