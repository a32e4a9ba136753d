/*
 * runtime.h: machines for sandboxes to run in: microVMs or containers, behind one interface.
 *
 * Whatever needs root is done by the launcher, a separate small program with a few fixed requests.
 * Mounts, loop devices and processes are held by descriptors, and go when their machine does. That
 * goes with the daemon, unless it was told to outlive it.
 *
 * A machine's life:  machine_reserve, (start a disk server on each machine_take_disk, and adopt
 *                    it), machine_start, ..., machine_halt, machine_destroy, (stop disk servers).
 *
 * Trust:   nothing that these functions return comes from the guest, but for the network's log and
 * a VM's memory and devices' state. Threads: a runtime may be shared. Calls on one machine are
 * serialised inside, except for machine_kill, machine_measure, machine_has_crashed and
 * machine_is_held, which wait for no other call. No call may overlap machine_destroy.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/json.h"
#include "base/message.h"
#include "net/policy.h"
#include "runtime/boot_config.h"

struct runtime_choice {
    const char *name; /* "vm", "container", or NULL to pick the strongest that works here */
    const char *vmm;  /* "qemu", "firecracker", or NULL for QEMU. Firecracker implies "vm". */
};

struct runtime_options {
    struct runtime_choice wanted;
    int data_dir_fd;  /* the runtime keeps its files under runtime/ */
    uid_t daemon_uid; /* who the daemon and its disk servers will be */
    gid_t daemon_gid;
    bool cold_boots;                  /* never resume a saved VM */
    unsigned spares;                  /* machines to start ahead of need */
    bool no_network;                  /* give sandboxes loopback only */
    const char *const *open_ranges;   /* private CIDRs that guests may reach; ended by NULL */
    const char *const *closed_ranges; /* CIDRs and hosts that they never may; the same */
    const char *resolver;             /* the address of a DNS server, or NULL for the host's */
    int64_t unattended_ms;            /* how long a machine waits for the next daemon */
    pid_t daemon;                     /* who will use the runtime, or 0 for the caller */
    pid_t respawner;                  /* the daemon's parent, if that is one of ours; or 0 */
    const char *const *command; /* for runtime_run_command, or NULL; the first word is a path */
};

struct runtime_traits {
    const char *name;        /* "vm" or "container" */
    const char *vmm;         /* "qemu" or "firecracker"; NULL for containers */
    const char *explanation; /* one sentence for the operator: what was picked, and what it means */
    bool guest_writes_disks; /* a guest's kernel mounts the disks, and the host's never does */
    bool host_freezes_disks; /* the host can freeze a filesystem, so the guest need not flush it */
    bool saves_memory;       /* a machine can be paused, read, and restored from what was read */
    bool reconnects; /* machine_pause ends the channel, and whatever is on its way is lost */
    bool hardware_isolation; /* a VM under KVM */
    bool emulated;           /* a VM without KVM */
    bool network;            /* it can give sandboxes a network and enforce policies on it */
    int64_t timeout_ms;      /* how long an honest guest may need to come up, or to flush */
};

/* Gives the traits that runtime_open would pick, apart from `network`, or says why it cannot. */
int runtime_choose(struct runtime_choice wanted, struct runtime_traits *out, struct err *e);

/* Names the program that runs its machines, such as QEMU, or gives "" if there is none. */
int runtime_name_program(struct runtime_choice wanted, char out[static PATH_MAX], struct err *e);

struct runtime;

/*
 * Call it first, before any thread starts and before root is dropped. It also clears what an
 * earlier daemon on this data directory left behind.
 */
int runtime_open(const struct runtime_options *options, struct runtime **out, struct err *e);
/* Call it once root is dropped: starts the background work, such as keeping spares. */
int runtime_activate(struct runtime *runtime, struct err *e);
void runtime_close(struct runtime *runtime);
const struct runtime_traits *runtime_traits(const struct runtime *runtime);
bool runtime_is_alive(struct runtime *runtime);
/*
 * A daemon that shares its records with other hosts has a lease. After this call, machines are
 * taken apart when the steady clock passes the latest deadline, even if the daemon is paused.
 * Call it before the first machine is reserved.
 */
void runtime_renew_lease(struct runtime *runtime, int64_t steady_deadline_ms);

/*
 * Has the launcher run the options' `command` as the caller of runtime_open would have: with its
 * privileges, environment, directory, mounts and standard error. Returns a message socket, whose
 * other end is the program's descriptor 3.
 */
int runtime_run_command(struct runtime *runtime, struct err *e);

/* A runtime that one process has opened for another, which is not root. */
struct runtime_handover {
    uint32_t driver, accelerated, network;
    int32_t launcher;
};

#define RUNTIME_HANDOVER_FDS 3

/* Frees a runtime that was never activated. Its launcher goes on until `fds` are closed. */
void runtime_hand_over(struct runtime *runtime, struct runtime_handover *out,
                       struct message_fds *fds);
/* Stands in for runtime_open, and takes the descriptors. */
int runtime_inherit(const struct runtime_options *options, const struct runtime_handover *handover,
                    struct message_fds *fds, struct runtime **out, struct err *e);

/* Drops what is kept for a deleted project, such as its saved VMs. */
void runtime_forget_project(struct runtime *runtime, const char *project);

#define MACHINE_MAX_DISKS (1 + BOOT_MAX_DRIVES)

struct machine_spec {
    const char *project;
    const char *hostname;
    uint32_t vcpus, memory_mb;
    uint64_t disk_sizes[MACHINE_MAX_DISKS]; /* 0 where there is no disk */
    /*
     * A reader never leaves the boot image, which holds only the agent. Its disks appear at
     * /disk0 and /disk1, where nothing can be executed. Otherwise disk 0 becomes the root, and
     * the others are drives.
     */
    bool reader;
    /*
     * A build step has /run on its disk, and its edits to /etc/hosts and resolv.conf do not last.
     */
    bool build_step;
    struct boot_drive drives[BOOT_MAX_DRIVES];
    const char *user;                            /* to whom a new drive is given; NULL for root */
    const struct network_policy *network_policy; /* one that needs no proxy; NULL for no network */
};

struct machine;

int machine_reserve(struct runtime *runtime, const struct machine_spec *spec, struct machine **out,
                    struct err *e);
/* Gives a disk's /dev/fuse connection. The caller closes it once a disk server has it. */
int machine_take_disk(struct machine *machine, size_t index, int *fuse_fd, struct err *e);
/*
 * Counts a disk server's CPU time in the machine's usage. With root it also gets as many processors
 * as the machine has, and a bounded page cache, until the halt. It must be a child of this process
 * that has not been reaped. It is never killed or frozen with the guest.
 */
int machine_adopt_disk_server(struct machine *machine, pid_t server, struct err *e);
/* Only counts its CPU time, for a server that an earlier daemon has adopted. */
int machine_count_disk_server(struct machine *machine, pid_t server, struct err *e);
/* These are for a server that lasts one snapshot. Its time is counted just before it is ended. */
int machine_limit_passing_server(struct machine *machine, pid_t server, struct err *e);
void machine_count_passing_server(struct machine *machine, pid_t server);
/*
 * Adds to a machine's CPU time whatever an earlier daemon had counted beyond what is measured now.
 */
void machine_count_at_least(struct machine *machine, int64_t cpu_ms);
/* Lets the disk servers of a running machine use every processor, for the length of a snapshot. */
void machine_boost_disks(struct machine *machine, bool boost);
/* Attaches the disks. `channel_fd` is a stream socket to the agent, and becomes the caller's. */
int machine_start(struct machine *machine, int *channel_fd, struct err *e);

/* Flushes and freezes a disk's filesystem, also after a halt. It needs `host_freezes_disks`. */
int machine_freeze(struct machine *machine, size_t index, struct err *e);
/* Thaws every disk. */
void machine_thaw(struct machine *machine);
/* Whether each writable disk has been frozen, and the host has seen no write to it since. */
bool machine_is_as_last_frozen(struct machine *machine);

/*
 * The new policy applies at once, to open connections too. `proxy_settings` are as
 * net/proxy_protocol.h says, and NULL unless the policy needs a proxy.
 */
int machine_set_network(struct machine *machine, const struct network_policy *policy,
                        const json_t *proxy_settings, struct err *e);
/* Gives a descriptor for the log of net/event_log.h, or -1 if the machine has no network. */
int machine_open_network_log(struct machine *machine, int *log_fd, struct err *e);

struct machine_usage {
    int64_t cpu_ms;
    uint64_t ingress_bytes, egress_bytes;
    /* What it holds now, and how much of that is the host's cache of files. They need root. */
    int64_t memory_bytes, cache_bytes;
    int64_t oom_kills;
};

/* Gives a descriptor for oom_counter.h, or -1 if the machine has no cgroup. */
int machine_open_oom_counter(struct machine *machine, int *counter_fd, struct err *e);

/*
 * Usage is measured outside the guest. After a halt only the disk servers' CPU time still grows.
 * While another call is in progress, or if the supervisor takes more than a second, it gives the
 * latest figures that it has.
 */
void machine_measure(struct machine *machine, struct machine_usage *out);
/* Whether the machine's supervisor is still running. It says nothing of the guest. */
bool machine_is_held(struct machine *machine);
/*
 * Whether the VMM has ended by a signal that we did not send, or with a failure status. The cause
 * is logged once. A guest that powers off or panics, and a container whose init ends, have not
 * crashed. It never blocks.
 */
bool machine_has_crashed(struct machine *machine);

/*
 * Kills every process of the guest without waiting for anything, even during a freeze. A start in
 * progress, or a later one, fails with -ECANCELED. All other calls work as before.
 */
void machine_kill(struct machine *machine);
/* Ends every process of the guest, whatever it does, and waits. The disks stay attached. */
void machine_halt(struct machine *machine);
/* Halts the machine if need be, and waits until all of it is gone. Unflushed writes may be lost. */
void machine_destroy(struct machine *machine);
DEFINE_DROP(struct machine *, machine_destroy)

/* Memory snapshots. These need the trait `saves_memory`. */

/* What a VM's memory and devices' state fit, besides the machine's own shape. */
struct host_model {
    char vmm[64], cpu[64];
};

/* These describe a machine that would be started now, and one as it was when it started. */
int runtime_describe_host(const struct runtime *runtime, struct host_model *out, struct err *e);
const struct host_model *machine_host_model(const struct machine *machine);
/* Gives a FUSE mount that is attached nowhere, and the connection on which to serve it. */
int runtime_mount(struct runtime *runtime, int *mount_fd, int *fuse_fd, struct err *e);

#define MACHINE_MAX_DEVICE_STATE (16 << 20)

/*
 * Where a VM's memory can be read, in one of two ways. The descriptors are the caller's.
 *
 * With a `page_map`, that and `pages` are the VMM's /proc/PID/pagemap and /proc/PID/mem, and have
 * to be read while the VM is paused.
 *
 * With a `dump`, the VMM adds the newly written pages to that at each pause, with holes between.
 * They may be read until the next pause. `pages` is then a file for the reader's own use, which
 * starts empty and lasts as long as the machine.
 */
struct machine_memory {
    int page_map, dump, pages;
    uint64_t address; /* of the memory in `pages` */
    int file;         /* it holds each page that the VM has not written; -1 if those are zeros */
};

#define NO_MACHINE_MEMORY                                                                          \
    ((struct machine_memory){.page_map = -1, .dump = -1, .pages = -1, .file = -1})

/* `out` starts as NO_MACHINE_MEMORY, and is to be closed after a failure too. */
int machine_open_memory(struct machine *machine, struct machine_memory *out, struct err *e);
void machine_memory_close(struct machine_memory *memory);
/*
 * Stops the VM, and appends its devices' state, which is opaque. Nobody may use its channel until
 * machine_unpause, which follows a failure too.
 */
int machine_pause(struct machine *machine, struct buf *devices, struct err *e);
void machine_unpause(struct machine *machine);
/*
 * Under the trait `reconnects`, the channel may have been replaced by machine_unpause or
 * machine_recover. This returns the new one, which becomes the caller's, or else -1.
 */
int machine_take_new_channel(struct machine *machine);
/*
 * Stands in for machine_start, with a read-only file that begins with the memory. machine_unpause
 * follows. After -EMEDIUMTYPE, machine_start may still be called.
 */
int machine_restore(struct machine *machine, int memory_fd, const struct buf *devices,
                    int *channel_fd, struct err *e);

/* Outliving the daemon. */

/* The supervisor holds these for the next daemon, and never looks into them. */
#define MACHINE_MAX_DEPOSITS (MACHINE_MAX_DISKS + 3)
#define DEPOSIT_MAX_BYTES 512

/* The descriptors stay the caller's. Their peers now see no hang-up until the machine has ended. */
int machine_deposit(struct machine *machine, size_t index, const void *bytes, size_t length,
                    const struct message_fds *fds, struct err *e);
/* Gives copies. Where nothing was deposited, those are zeros and no descriptors. */
int machine_withdraw(struct machine *machine, size_t index, void *out, size_t length,
                     struct message_fds *fds, struct err *e);
/* From now on the machine waits for another daemon if this one goes. */
int machine_outlive_daemon(struct machine *machine, struct err *e);
/* If no daemon is there at this time on the steady clock, the guest is killed. It never blocks. */
void machine_end_unattended_at(struct machine *machine, int64_t steady_ms);

/*
 * Offers each machine that has outlived a daemon on this data directory. `killed` says that its
 * guest has ended meanwhile. The visitor takes the machine, and calls machine_end_unattended_at if
 * it keeps it. Call this after the first runtime_renew_lease, if there is to be one.
 */
typedef void survivor_visitor(void *context, struct machine *machine, bool killed);
int runtime_each_survivor(struct runtime *runtime, survivor_visitor *visit, void *context,
                          struct err *e);
/*
 * Lets a survivor go on whose last daemon may have died in the middle of a snapshot. This can wait
 * for the guest, so its disks and memory must be served. machine_take_new_channel follows.
 */
void machine_recover(struct machine *machine);
