/* terminal.h: joins our standard input and output to a shell's WebSocket. */
#pragma once

#include "client/client.h"

/*
 * Returns the program's exit status, as the guest reported it. `path` holds the shell's token, and
 * `start` is its first message, which stays the caller's. The client cannot be used afterwards.
 */
int terminal_attach(struct client *client, const char *path, json_t *start, struct err *e);
