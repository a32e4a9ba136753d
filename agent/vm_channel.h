/*
 * vm_channel.h: how a VM's agent reaches the host. QEMU gives it a serial port. Firecracker gives
 * it a vsock device, whose connections end at each snapshot, and on which the host connects again.
 */
#pragma once

#include "base/err.h"

/* Call it once the drivers are loaded. */
int vm_channel_set_up(struct err *e);
/* Returns the port, which it gives only once, or waits for the host's next connection. */
int vm_channel_take(struct err *e);
/* Returns what is readable when the host has connected again, or -1 if it never does. */
int vm_channel_listener(void);
