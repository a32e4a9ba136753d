/* supervisor.h: one machine, as its supervisor holds it, and what differs between the two kinds. */
#pragma once

#include "base/process.h"
#include "net/network.h"
#include "runtime/launcher/slot.h"
#include "runtime/launcher/watchdog.h"

struct supervisor {
    const struct launcher *launcher;
    const struct driver *driver;
    struct machine_slot slot; /* none without root */
    struct machine_shape shape;
    int disk_mounts[MACHINE_MAX_DISKS];
    int console;          /* the end to write to */
    struct process guest; /* the container's process 1, or QEMU */
    int64_t ended_cpu_ms; /* of guests that have ended, where no cgroup remembers it */
    struct watchdog watchdog;
    int socket;

    struct network *network; /* NULL if this runtime gives none */

    /* Only for a VM. */
    int tap;

    /* Only for a container. */
    int user_namespace, channel;
    struct loop_mount loop_mounts[MACHINE_MAX_DISKS];
};

struct driver {
    int (*prepare)(struct supervisor *s, struct err *e);
    struct cgroup_limits (*limits)(const struct supervisor *s);
    /* Adds the channel, and whatever else the daemon gets, to `out`. */
    int (*start)(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e);
};

extern const struct driver container_driver, vm_driver;

/* Once, in the launcher. */
int container_set_up(struct launcher *launcher, int agent_fd, struct err *e);
/* Takes the descriptors. */
int vm_set_up(struct launcher *launcher, int *kernel_fd, int *initramfs_fd, struct err *e);

/* Serves one machine until the socket closes. Returns the process's exit status. */
int supervisor_run(const struct launcher *launcher, int socket);

/* `result` is 0, or the code of `e`. `reply` and `fds` may be NULL. */
void launcher_reply(int socket, int result, const struct err *e, struct supervisor_reply *reply,
                    const struct message_fds *fds);
