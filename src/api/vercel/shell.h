/* shell.h: joins a client's WebSocket to a program on a terminal in the guest. */
#pragma once

#include "guest/guest.h"

/* Returns when either side has ended. `early` is what was already read from the socket. */
void shell_serve(struct guest *guest, int socket, const void *early, size_t early_length);
