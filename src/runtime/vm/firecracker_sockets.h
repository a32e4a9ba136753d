/*
 * firecracker_sockets.h: a Firecracker's API, and the way to its guest's agent. Each function takes
 * the descriptor of FIRECRACKER_DIR.
 *
 * Trust: once a tenant's code has run in the VM, Firecracker may have been taken over, and with it
 *        all that is in that directory. A name there is followed only if it is a socket itself. A
 *        reply is bounded, and only ends a wait that has a deadline or fails its own VM's
 *        operation. Its text is escaped, and only logged.
 */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Whether it has begun to listen for requests. */
bool firecracker_is_listening(int dir_fd);
/* `request` is a method and a path, as in "PUT /vsock". It takes `body`, which may be NULL. */
int firecracker_call(int dir_fd, const char *request, json_t *body, int64_t deadline,
                     struct err *e);
/* Returns a connection to the agent, and tries again for as long as that does not listen. */
int firecracker_connect_to_agent(int dir_fd, int64_t deadline, struct err *e);
