/*
 * outbound.h: a TCP connection that a guest makes for the host, and so behind its own firewall.
 *
 * Trust:   the guest may connect anywhere that its policy allows, and may alter every byte. They
 *          go only to a socket for the confined fetcher, which checks the server's certificate.
 * Threads: not shared.
 */
#pragma once

#include "guest/stream.h"

struct outbound;

/* `socket_fd` gets the fetcher's end, which becomes the caller's. */
int outbound_open(struct guest *guest, const char *host, const char *port, int *socket_fd,
                  struct outbound **out, struct err *e);
void outbound_close(struct outbound *outbound);
DEFINE_DROP(struct outbound *, outbound_close)

/* Moves what it can in both directions, and then waits a while for more or for `other_fd`. */
void outbound_pump(struct outbound *outbound, int other_fd, int timeout_ms);
/* Refuses with the guest's account of why the connection failed, if it has. */
int outbound_check(const struct outbound *outbound, struct err *e);
