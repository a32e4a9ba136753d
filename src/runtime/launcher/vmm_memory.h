/*
 * vmm_memory.h: lets a process without privileges read one VM's memory, and see which of its pages
 * were written. The kernel checks who may do that when the files are opened.
 *
 * Trust: the host's page tables say what was written. A VMM that was taken over can move or hide
 * its guest's memory, and so spoil its own sandbox's snapshot.
 */
#pragma once

#include <stdint.h>

#include "base/message.h"

/* Finds the one mapping of `size` bytes, and adds the page map and then the memory to `fds`. */
int vmm_memory_open(pid_t vmm, uint64_t size, uint64_t *address, struct message_fds *fds,
                    struct err *e);
