/* shell.h: joins a client's WebSocket to a program on a terminal in the guest. */
#pragma once

#include "guest/guest.h"
#include "project/sign_ins.h"

/* Returns when either side or the sign-in has ended. `early` is what was already read from the
 * socket. */
void shell_serve(struct guest *guest, struct sign_in_watch *sign_in, int socket, const void *early,
                 size_t early_length);
