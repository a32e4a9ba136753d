/*
 * firecracker.h: where a Firecracker finds things in its jail. Both halves of the driver use this.
 *
 * The paths are the same for every VM, because a VM's state names its disks, tap and socket. A
 * change to them raises `devices_version` in firecracker_driver.c.
 */
#pragma once

#include "runtime/runtime.h"

#define FIRECRACKER_MAX_VCPUS 32

/*
 * This is the one directory that it can write: a tmpfs with room for its memory and its state. The
 * daemon gets a descriptor for it.
 */
#define FIRECRACKER_DIR "/run"
#define FIRECRACKER_API "api"
#define FIRECRACKER_VSOCK "vsock"
#define FIRECRACKER_STATE "state"
#define FIRECRACKER_DUMP "dump" /* the pages that a snapshot has written, with holes between */

/* It opens files only by name, and so gets each of these as /proc/self/fd/N. */
enum {
    FIRECRACKER_FD_KERNEL = 3,
    FIRECRACKER_FD_INITRAMFS,
    FIRECRACKER_FD_MEMORY,
    FIRECRACKER_FD_DISKS,
    FIRECRACKER_FD_COUNT = FIRECRACKER_FD_DISKS + MACHINE_MAX_DISKS,
};

#define FIRECRACKER_FD_PATH "/proc/self/fd/%d"
