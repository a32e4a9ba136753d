/*
 * loop_mount.h: a container's disk as the host kernel mounts it: ext4 on a loop device on a disk
 * file.
 *
 * Trust: the host kernel parses this filesystem, so only a host kernel may ever have written it.
 *        The daemon enforces that before it serves the disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

/* Device numbers are reused; the kernel's sequence number for the attachment is not. */
struct loop_id {
    uint64_t sequence; /* 0: none */
    uint32_t number;
};

struct loop_mount {
    struct loop_id loop;
    int device_fd, root_fd;
    bool frozen, read_only;
    int64_t waste_when_trimmed;
    uint64_t written_when_frozen; /* bytes; 0 if unknown */
};

#define NO_LOOP_MOUNT ((struct loop_mount){.device_fd = -1, .root_fd = -1})

enum loop_use {
    LOOP_READ_WRITE,
    LOOP_READ_ONLY, /* the device still takes writes, so that the journal can be replayed */
    LOOP_NO_EXECUTE,
};

/* Returns a detached mount in which the files' owners are those of the user namespace. */
int loop_mount_open(struct loop_mount *loop_mount, int disk_fd, int user_namespace,
                    enum loop_use use, struct err *e);
/* A freeze puts everything that was written on the disk, and discards large deletions from it. */
int loop_mount_freeze(struct loop_mount *loop_mount, struct err *e);
int loop_mount_thaw(struct loop_mount *loop_mount, struct err *e);
/* Whether nothing has been written to it, not even into the page cache, since its last freeze. */
bool loop_mount_is_as_last_frozen(const struct loop_mount *loop_mount);
/* The filesystem and the loop device go once the container has, too. */
void loop_mount_close(struct loop_mount *loop_mount);

/* Thaws a filesystem that a killed supervisor left frozen, so its writers and device can go. */
void loop_mount_thaw_abandoned(struct loop_id loop);
