/*
 * memory_state.h: what follows the RAM in a memory volume: a u32 length and the state of the VM's
 * devices, then a u32 length and the host's description of the commands that were running.
 *
 * Trust: the devices' state is the VMM's, and only another confined VMM reads it. Reading checks
 *        every block against the signed record.
 */
#pragma once

#include "catalog/source.h"

struct memory_state {
    struct buf devices, commands;
};

void memory_state_free(struct memory_state *state);
/* Returns a file in memory that holds the state, and is at its start. */
int memory_state_write(const struct memory_state *state, struct err *e);
/* Reads the state of a snapshot that has memory. -EBADMSG names what is damaged. */
int memory_state_read(struct service *service, const struct source *snapshot,
                      struct memory_state *out, struct err *e);
