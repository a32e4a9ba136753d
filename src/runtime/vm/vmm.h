/*
 * vmm.h: what the daemon's halves of the two VM drivers share. driver.c has the life of a VM, with
 * its saved VMs, and a `struct vmm` has the steps in which QEMU and Firecracker differ.
 */
#pragma once

#include "runtime/driver.h"
#include "runtime/vm/guest_kernel.h"
#include "runtime/vm/saved_vms.h"

#define VM_BOOT_TIMEOUT_MS (2 * MINUTE_MS)
/* Stopping a VM waits for its disks' requests, which may be waiting for the store. */
#define VM_PAUSE_TIMEOUT_MS (2 * MINUTE_MS)

/* A VMM that a supervisor has just started. */
struct vm {
    struct supervisor_link *supervisor;
    const struct machine_shape *shape;
    int64_t deadline; /* of its start */
    int monitor;      /* QEMU's monitor, or the directory with Firecracker's sockets */
    int channel;      /* under Firecracker, -1 until the agent is connected */
};

struct vmm {
    const char *name;
    const char *version_follows; /* in what it prints for --version */
    unsigned devices_version;    /* it rises with any change to the devices that a VM gets */
    bool needs_same_linux;       /* a VM's state fits only the series of host kernel that made it */
    int (*find)(char path[static PATH_MAX], struct err *e);
    int (*check_version)(const char *program, const char *version, struct err *e); /* or NULL */

    /* Boots it, and returns when the agent waits for its configuration. */
    int (*boot)(struct vm *vm, struct err *e);
    /* Follows `boot`, if the shape is blank. */
    int (*save)(struct vm *vm, const struct saved_vm *into, struct err *e);
    /* Stands in for `boot`, and leaves the VM paused. */
    int (*load)(struct vm *vm, const struct buf *state, struct err *e);
    /* Follows the loading of a saved VM, and leaves it as `boot` does. */
    int (*resume)(struct vm *vm, struct err *e);
};

/* The guest sends one byte, which ends this wait. Its value is ignored. */
int vm_await_agent(const struct vm *vm, struct err *e);

/* Appends the guests' kernel to `fds`, as guest_kernel_load does. */
int vm_open_kernel(enum kernel_form form, int agent_fd, struct message_fds *fds, struct err *e);

/* These are for a `struct runtime_driver` that has a `vmm`. */
int vm_start(struct machine *m, int *channel_fd, struct err *e);
int vm_restore(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
               struct err *e);
int vm_describe_host(const struct runtime *runtime, struct host_model *out, struct err *e);
int vm_activate(struct runtime *runtime, struct err *e);
void vm_forget_project(void *state, const char *project);
void vm_close(void *state);
