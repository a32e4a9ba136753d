/*
 * boot_config.h: the one message that turns a waiting machine into a sandbox.
 *
 * It is the first thing on the channel, and goes from the host to the agent of the same build.
 * For a container it brings descriptors: the system call filter, then a mount for each disk.
 *
 * Trust: it has no reply. A VM sends one byte beforehand, to say that it is waiting; that
 *        byte's value is ignored.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BOOT_CHANNEL_FD 3 /* in a container */
/* In a VM whose kernel passes it this variable, the agent listens on vsock, at a privileged port.
 */
#define BOOT_VSOCK_VARIABLE "firsthand_vsock"
#define BOOT_VSOCK_MODULE "vmw_vsock_virtio_transport"
#define BOOT_VSOCK_PORT 1
#define BOOT_HOSTNAME_SIZE 65

/* In a VM's initramfs: kernel modules named 0, 1, 2, ... in the order of loading. */
#define BOOT_MODULES "modules"
/*
 * Also there: the modules that are loaded only when needed, each under its name and compressed with
 * zstd. A line of the index is a name, a space, the modules that it needs with commas between, and
 * a space before each of its aliases.
 */
#define BOOT_OPTIONAL_MODULES "optional-modules"
#define BOOT_MODULE_INDEX "modules.index"
/* In a guest: the agent's own files, in memory. */
#define BOOT_OWN_DIR "/run/firsthand"
/* Every boot image has these, besides the agent. */
#define BOOT_DIRECTORIES "proc", "sys", "dev", "run", "disk0", "disk1"

#define BOOT_MAX_DRIVES 4

/* Drive n is disk n + 1. A reader has none. */
struct boot_drive {
    char path[257];
    uint8_t read_only;
    uint8_t is_new; /* nothing has written to it since the host formatted it */
};

struct boot_config {
    int64_t wall_ms;
    uint32_t vcpus, memory_mb, disk_count;
    uint8_t entropy[32];
    uint8_t reader, network, build_step;
    char hostname[BOOT_HOSTNAME_SIZE];
    char user[256]; /* the image's, to whom a new drive is given */
    struct boot_drive drives[BOOT_MAX_DRIVES];
};

/* In a module's name or alias '-' and '_' are the same, and the index has only the latter. */
static inline void module_name_normalise(char *name)
{
    for (; *name; name++) {
        if (*name == '-')
            *name = '_';
    }
}
