/*
 * lease.h: a machine's range of uids, unique on the host, and a note of what could outlast it.
 *
 * A lease is a file that only root can write, named by its slot and locked by its keeper. One
 * that is no longer locked marks a keeper that was killed. It keeps the range taken until a
 * launcher for the same data directory has swept it.
 */
#pragma once

#include "runtime/launcher/launcher.h"
#include "runtime/launcher/volume.h"

#define LEASE_UID_COUNT 65536

struct lease {
    int fd; /* -1: none */
    uint32_t slot;
    uid_t first_uid;
    uid_t helper_uid; /* outside the range, for the processes that serve its network */
    struct cgroup cgroup, disk_cgroup;
};

int lease_take(const struct launcher *launcher, struct lease *out, struct err *e);
/* Call it before the filesystem on that device can be frozen. */
int lease_note_loop(const struct lease *lease, struct loop_id loop, struct err *e);
/* The disk servers' cgroup of this data directory's machine in a slot. It may not exist. */
struct cgroup lease_disk_cgroup(const struct launcher *launcher, uint32_t slot);
/* Removes the guest's cgroup, once its processes have died. */
int lease_clear_guest(const struct lease *lease, struct err *e);
/* Waits for the disk servers, which the daemon stops last. Removes their cgroup, then the lease. */
int lease_release(struct lease *lease, struct err *e);

enum sweep_depth { SWEEP_GUESTS, SWEEP_ALL };

/* Thaws and removes what this data directory's dead keepers left. */
int lease_sweep(const struct launcher *launcher, enum sweep_depth depth, struct err *e);
