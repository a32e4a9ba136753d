/*
 * saved_vms.h: VMs that were booted, and saved before they saw a disk; one per project and shape.
 *
 * Projects never share one, and so never a kernel's address layout. Each lives in files with no
 * name, which end with the daemon: none can outlast the kernel and the agent that it was made of.
 *
 * A failure to save or to resume one is remembered for a while, so that starts do not boot twice.
 *
 * Threads: safe to share. Each is made on a thread of its own, for which all who want it wait.
 */
#pragma once

#include <stdatomic.h>

#include "base/units.h"
#include "runtime/protocol.h"

struct saved_vm {
    int memory_fd, state_fd;
};

#define SAVED_VM_MAX_STATE (64 * MIB)
#define NO_SAVED_VM ((struct saved_vm){.memory_fd = -1, .state_fd = -1})

void saved_vm_close(struct saved_vm *vm);

/* Boots a VM of this shape, and saves it into the two empty files. */
typedef int vm_saver(void *context, const struct machine_shape *shape, const struct saved_vm *into,
                     struct err *e);

struct saved_vms_options {
    int dir_fd;
    const char *vmm; /* replacing this file makes every saved VM stale */
    size_t capacity;
    size_t project_capacity; /* beyond it, the project's least recently used VM is evicted */
    size_t project_boots;    /* how many one project may have made at once; more get -EBUSY */
    int64_t idle_ms;
    int64_t retry_ms; /* how long a failure is remembered */
    vm_saver *save;
    void *context;
};

struct saved_vms;

int saved_vms_open(const struct saved_vms_options *options, struct saved_vms **out, struct err *e);
void saved_vms_close(struct saved_vms *vms);

/*
 * Gives read-only descriptors of the caller's own, which stay good after an eviction. Once
 * `cancelled` is set, it stops waiting for a VM that is being made.
 */
int saved_vms_get(struct saved_vms *vms, const char *project, const struct machine_shape *shape,
                  const atomic_bool *cancelled, struct saved_vm *out, struct err *e);
/* Until it is time to try again, saved_vms_get fails with this cause. */
void saved_vms_reject(struct saved_vms *vms, const char *project, const struct machine_shape *shape,
                      const struct err *cause);
void saved_vms_forget(struct saved_vms *vms, const char *project);
