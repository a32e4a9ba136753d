/*
 * volume.h: a container's disk as the host kernel mounts it: ext4 on a loop device on a disk file.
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

struct volume {
    struct loop_id loop;
    int device_fd, root_fd;
    bool frozen;
    int64_t waste_when_trimmed;
    uint64_t written_when_frozen; /* bytes; 0 if unknown */
};

#define NO_VOLUME ((struct volume){.device_fd = -1, .root_fd = -1})

/* Returns a detached mount in which the files' owners are those of the user namespace. */
int volume_mount(struct volume *volume, int disk_fd, int user_namespace, bool executable,
                 struct err *e);
/* Afterwards everything written is on the disk, and large deletions are discarded from it. */
int volume_freeze(struct volume *volume, struct err *e);
int volume_thaw(struct volume *volume, struct err *e);
/* Whether nothing has been written to it, not even into the page cache, since its last freeze. */
bool volume_is_as_last_frozen(const struct volume *volume);
/* The filesystem and the loop device go once the container has, too. */
void volume_close(struct volume *volume);

/* A frozen filesystem stays, with its loop device and its writers, after its keeper is killed. */
void volume_thaw_abandoned(struct loop_id loop);
