/*
 * slot.h: a machine's range of uids, unique on the host, and a note of what could outlast it.
 *
 * A slot is a file that only root can write, named by its number and locked by its supervisor. One
 * that is no longer locked marks a supervisor that was killed. It keeps the range taken until a
 * launcher for the same data directory has swept it.
 */
#pragma once

#include "runtime/launcher/launcher.h"
#include "runtime/launcher/loop_mount.h"

#define SLOT_UID_COUNT 65536

struct machine_slot {
    int fd; /* -1: none */
    uint32_t number;
    uid_t first_uid;
    uid_t helper_uid; /* outside the range, for the processes that serve its network */
    struct cgroup cgroup, disk_cgroup;
};

int slot_take(const struct launcher *launcher, struct machine_slot *out, struct err *e);
/* Call it before the filesystem on that device can be frozen. */
int slot_note_loop(const struct machine_slot *slot, size_t disk, struct loop_id loop,
                   struct err *e);
/* The disk servers' cgroup of this data directory's machine in a slot. It may not exist. */
struct cgroup slot_disk_cgroup(const struct launcher *launcher, uint32_t number);
/* Removes the guest's cgroup, once its processes have died. */
int slot_clear_guest(const struct machine_slot *slot, struct err *e);
/* Waits for the disk servers, which the daemon stops last. Removes their cgroup, then the slot. */
int slot_release(struct machine_slot *slot, struct err *e);

enum sweep_depth { SWEEP_GUESTS, SWEEP_ALL };

/* Thaws and removes what this data directory's dead supervisors left. */
int slot_sweep(const struct launcher *launcher, enum sweep_depth depth, struct err *e);
