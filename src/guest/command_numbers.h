/*
 * command_numbers.h: commands by number, for APIs that speak of process ids.
 *
 * A command's number is that of its stream. So it is the host's own, no other command of that guest
 * ever has it, and it stays the same through a takeover and a restore of processes.
 *
 * Trust: no guest is asked for a process id, or for what it runs. That a command has ended is its
 *        claim.
 */
#pragma once

#include "guest/commands.h"

/* A command can be found for this long after its end, unless as many others have ended since. */
#define ENDED_COMMAND_KEPT_MS 30000
#define ENDED_COMMANDS_KEPT 64

/* It takes a view from command_start. */
uint32_t command_number(const struct command_view *view);
/* Refuses with -ENOENT. The view of a command that has ended has no stream. */
int command_view_open_numbered(struct guest *guest, uint32_t number, struct command_view **out,
                               struct err *e);
/* Gives the numbers of the commands that run, lowest first, and returns their count. */
size_t commands_running(struct guest *guest, uint32_t out[static WIRE_MAX_STREAMS]);
