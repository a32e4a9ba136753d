/*
 * protocol.h: what the daemon may ask of the launcher.
 *
 * The launcher receives its setup once, while the daemon is still as privileged as it is. After
 * that it only forks: one supervisor for each machine, which serves that machine's socket and takes
 * the machine apart when the socket closes. After REQUEST_OUTLIVE it waits for another daemon
 * instead. A change here raises LAUNCHER_VERSION.
 *
 * Trust: the launcher may be root while the daemon is not. So no request holds a path, a uid, a
 *        pid or a command line, and a supervisor checks every field. A process is named only by a
 *        pidfd, and the launcher checks whose child it is.
 */
#pragma once

#include "base/id.h"
#include "base/protocol_version.h"
#include "net/config.h"
#include "runtime/boot_config.h"
#include "runtime/runtime.h"

#define LAUNCHER_SOCKET_FD 3

#define MACHINE_MAX_VCPUS 64
#define MACHINE_MIN_MEMORY_MB 64
#define MACHINE_MAX_MEMORY_MB (1024 * 1024)

/* Neither useradd nor systemd uses ids from here to 0x7ffe0000. Helpers get the first range. */
#define SLOT_FIRST_UID 0x70000000u
#define SLOT_COUNT 4093u

enum driver_id { DRIVER_CONTAINER, DRIVER_QEMU, DRIVER_FIRECRACKER, DRIVER_COUNT };

/* The descriptors that come with the setup. */
enum {
    SETUP_RUNTIME_DIR,
    SETUP_DEADLINE, /* shared memory: a steady-clock time at which machines end, or 0 */
    SETUP_COMMAND,  /* the words for LAUNCHER_RUN, each ended by a NUL */
    SETUP_PROGRAMS, /* the first of the driver's own, such as the agent or a kernel */
};

struct launcher_setup {
    uint32_t version;
    uint32_t driver;
    uint32_t daemon_uid, daemon_gid;
    int32_t running_daemon, respawner; /* as in struct runtime_options */
    uint8_t kvm, network;
    struct network_config network_config;
};

/* Each of these requests brings one descriptor. */
enum launcher_request_type {
    LAUNCHER_FORK_SUPERVISOR = 1, /* brings the socket to serve; its first reply has a pidfd */
    LAUNCHER_SWEEP, /* brings a socket, and replies when what dead supervisors left is cleared */
    LAUNCHER_KILL,  /* brings a pidfd, which is ignored unless it is of one of our supervisors */
    LAUNCHER_ADOPT, /* brings a disk server's pidfd, which has to be of the daemon's own child */
    LAUNCHER_MOUNT, /* brings a socket; the reply has a FUSE mount and its connection */
    LAUNCHER_RUN,   /* brings a socket, which becomes descriptor 3 of the setup's command */
    /*
     * Brings a socket. Each reply has a connection to a supervisor that waits for a daemon, and its
     * pidfd. The last has neither. A supervisor greets with its LAUNCHER_VERSION, as a u32.
     */
    LAUNCHER_LIST,
};

struct launcher_request {
    uint32_t type;
    uint32_t slot; /* for LAUNCHER_ADOPT: the machine, as its supervisor named it */
};

enum request_type {
    REQUEST_PREPARE, /* all that needs no sandbox; gives the console and the watchdog's socket */
    REQUEST_RESERVE, /* takes `shape`; gives a /dev/fuse connection for each disk */
    REQUEST_START,   /* gives a VM's monitor, and then the channel unless it `reconnects` */
    REQUEST_REWIND,  /* ends a VM that failed to resume, so that it can be started again */
    REQUEST_FREEZE,  /* takes `disk` */
    REQUEST_THAW,
    REQUEST_COMPARE,     /* succeeds only if the disks are as the last freeze left them */
    REQUEST_NETWORK,     /* a packed policy follows in the same message; may bring proxy_files */
    REQUEST_NETWORK_LOG, /* gives the network's log */
    REQUEST_BOOST,       /* takes `boost` */
    REQUEST_MEASURE,     /* gives `usage` */
    REQUEST_OOM_COUNTER, /* gives that, unless the machine has no cgroup */
    REQUEST_HALT,        /* gives `usage` */
    REQUEST_MEMORY,      /* gives `memory_address`, and the VMM's page map and memory to read */
    REQUEST_DEPOSIT,     /* takes `index`, `deposit` and descriptors, which are only held */
    REQUEST_WITHDRAW,    /* takes `index`; gives copies of what was deposited there */
    REQUEST_OUTLIVE,     /* takes `unattended_ms` */
    REQUEST_TAKE_OVER,   /* brings the new daemon's SETUP_DEADLINE; gives `killed` */
    REQUEST_END,         /* its reply comes when the machine has been taken apart */
    REQUEST_COUNT,
};

struct machine_shape {
    uint64_t disk_sizes[MACHINE_MAX_DISKS];
    uint32_t vcpus, memory_mb;
    uint32_t network;
    uint32_t blank; /* a VM that is booted only to be saved: its disks read as zeros */
};

enum start_mode {
    START_COLD,
    START_TO_SAVE,  /* brings the file for a VM's memory, open for writing */
    START_RESUMED,  /* brings it open for reading */
    START_RESTORED, /* the same, for the file of a memory snapshot */
    START_MODE_COUNT,
};

struct supervisor_request {
    uint32_t type;
    uint32_t start_mode;
    uint32_t boost;
    uint32_t disk, index;
    int64_t unattended_ms;
    uint8_t deposit[DEPOSIT_MAX_BYTES];
    struct machine_shape shape;
    struct boot_config boot; /* for a container, whose supervisor adds the descriptors */
};

struct supervisor_reply {
    int32_t code;
    char text[512];
    bool busy;     /* not the reply yet, but a sign that the supervisor is working on it */
    uint32_t slot; /* the number of the machine's slot */
    struct machine_usage usage;
    uint64_t memory_address;
    bool killed;
    uint8_t deposit[DEPOSIT_MAX_BYTES];
};

/* The runtime's own deposits follow those of its caller. */
enum { DEPOSIT_OF_MACHINE = MACHINE_MAX_DEPOSITS, DEPOSIT_OF_CHANNEL, DEPOSIT_COUNT };

static inline uint32_t shape_disk_count(const struct machine_shape *shape)
{
    uint32_t count = 0;
    while (count < MACHINE_MAX_DISKS && shape->disk_sizes[count] > 0)
        count++;
    return count;
}
