/* supervisor.h: the process that holds one machine, and the launcher's half of a driver. */
#pragma once

#include "base/process.h"
#include "net/network.h"
#include "runtime/launcher/rendezvous.h"
#include "runtime/launcher/slot.h"
#include "runtime/launcher/watchdog.h"

struct supervisor {
    const struct launcher *launcher;
    struct machine_slot slot; /* none without root */
    struct machine_shape shape;
    int disk_mounts[MACHINE_MAX_DISKS];
    int console;          /* the end to write to */
    struct process guest; /* the container's process 1, or the VMM */
    int64_t ended_cpu_ms; /* of guests that have ended, where no cgroup remembers it */
    struct watchdog watchdog;
    int socket;
    struct rendezvous rendezvous;
    struct {
        uint8_t bytes[DEPOSIT_MAX_BYTES];
        struct message_fds fds;
    } deposits[DEPOSIT_COUNT];

    struct network *network; /* NULL if this runtime gives none */

    /* The driver sets those that it uses. The supervisor freezes the mounts and closes them all. */
    int tap, channel;
    struct loop_mount loop_mounts[MACHINE_MAX_DISKS];
};

struct launcher_driver {
    const char *vmm; /* the name of the guest's process in a crash report; NULL for no reports */
    bool saves_machines;  /* it takes blank shapes and REQUEST_REWIND */
    bool shows_memory;    /* it takes REQUEST_MEMORY */
    size_t program_count; /* how many descriptors the daemon's half adds to the setup */
    /* Runs once, in the launcher, whose memory each supervisor inherits. It may take `programs`. */
    int (*set_up)(const struct launcher *launcher, int *programs, struct err *e);
    int (*prepare)(struct supervisor *s, struct err *e);
    struct cgroup_limits (*limits)(const struct supervisor *s);
    /* Adds what REQUEST_START gives to `out`. */
    int (*start)(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e);
};

extern const struct launcher_driver container_launcher_driver, qemu_launcher_driver,
    firecracker_launcher_driver;

/*
 * Serves one machine until it is told to end, or no daemon comes. Returns the process's exit
 * status.
 */
int supervisor_run(const struct launcher *launcher, int socket);

/* `result` is 0, or the code of `e`. `reply` and `fds` may be NULL. */
void launcher_reply(int socket, int result, const struct err *e, struct supervisor_reply *reply,
                    const struct message_fds *fds);
