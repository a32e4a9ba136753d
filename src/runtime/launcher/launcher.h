/*
 * launcher.h: what the launcher learns once, and every supervisor inherits.
 *
 * As root, the launcher has a mount namespace of its own with a tmpfs, the stage. Each supervisor
 * is process 1 of a new pid namespace and has a copy of that mount namespace. So however a
 * supervisor ends, the kernel kills all it started and drops all it mounted. Only cgroups and a
 * frozen filesystem can outlast it, and those are written down in its slot.
 */
#pragma once

#include <limits.h>

#include "base/message.h"
#include "runtime/launcher/cgroup.h"
#include "runtime/protocol.h"

#define RUN_DIR "/run/firsthand"
#define STAGE_DIR RUN_DIR "/stage"
#define BOOT_IMAGE_DIR STAGE_DIR "/boot"
/* Each supervisor mounts a tmpfs of its own here, as its working directory. */
#define SUPERVISOR_DIR STAGE_DIR "/supervisor"

#define OWNER_SIZE 40

struct launcher {
    struct launcher_setup setup;
    const struct launcher_driver *driver;
    bool privileged;
    pid_t daemon;
    bool data_in_memory;    /* the data directory is on tmpfs */
    char owner[OWNER_SIZE]; /* names the data directory, among all on this host */
    int runtime_dir_fd;
    int rendezvous_fd; /* see rendezvous.h */
    const _Atomic int64_t *deadline;
    struct cgroup_homes cgroups;
};
