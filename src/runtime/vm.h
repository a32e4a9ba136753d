/* vm.h: the daemon's part in starting a microVM. */
#pragma once

#include "runtime/state.h"

/* Starts keeping saved VMs. */
int vm_activate(struct runtime *runtime, struct err *e);

/* Resumes the project's saved VM if it can, else boots one, and gives it its orders. */
int vm_start(struct runtime *runtime, struct supervisor_link *supervisor, const char *project,
             const struct machine_shape *shape, struct boot_orders orders, int *channel_fd,
             struct err *e);
