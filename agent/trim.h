/*
 * trim.h: keeps deleted files out of a VM's snapshots.
 *
 * ext4 discards freed blocks in the background, and goes on after a sync has returned. The host
 * trims a container's filesystems itself, but never mounts a VM's.
 */
#pragma once

#include "base/err.h"
#include "runtime/boot_config.h"

/* Call it once in a VM, when the root and the drives are in place. */
int trim_set_up(const struct boot_config *boot, struct err *e);

/* Trims each disk that has had large deletions. Sync first: only that releases their blocks. */
void trim_disks(void);
