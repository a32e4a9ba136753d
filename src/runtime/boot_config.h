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
#define BOOT_HOSTNAME_SIZE 65

/* In a VM's initramfs: kernel modules named 0, 1, 2, ... in the order of loading. */
#define BOOT_MODULES "modules"
/* Every boot image has these, besides the agent. */
#define BOOT_DIRECTORIES "proc", "sys", "dev", "run", "disk0", "disk1"

struct boot_config {
    int64_t wall_ms;
    uint32_t memory_mb, disk_count;
    uint8_t entropy[32];
    uint8_t reader, network;
    char hostname[BOOT_HOSTNAME_SIZE];
};
