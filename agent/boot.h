/*
 * boot.h: from the boot image to the sandbox's own disk.
 *
 * The agent starts as process 1 of a root that holds nothing else. No tenant's code has run yet.
 */
#pragma once

#include "base/err.h"
#include "runtime/boot_config.h"

/*
 * Waits for the host to attach the disks, makes the first the root (unless this is a reader),
 * sets the hostname, clock, machine id and network, and drops the privileges that this needed.
 * Call it before any thread starts; in a container it leaves two of its own, with signals blocked.
 * Returns the channel to the host, or a negative errno. The channel is a blocking, pollable byte
 * stream: a socket or a virtio port.
 */
int boot(struct err *e);

/* Gives a VM that was restored from its memory the time, the entropy and the hostname of `now`. */
void boot_again(const struct boot_config *now);

/* Writes back the root disk and each drive that can be written to, and no other filesystem. */
void boot_sync_disks(void);

/* Goes to the top of the session's drive of that place. Fails if its path now leads elsewhere. */
bool boot_enter_drive(unsigned long index);
