/*
 * network_log.h: what a sandbox's network has done, for its own tenant to read.
 *
 * A log is {"events": [...], "truncated"}, oldest first. Each event lists under "guestReported" the
 * members whose text the guest chose.
 *
 * Trust: the helpers that write the events face the guest, so every byte may be its choice. Nothing
 *        but the tenant reads a log.
 */
#pragma once

#include "guest/guest.h"

struct event_log;

/* Returns NULL if memory ran out. */
json_t *network_log_decode(const struct event_log *log);
/* Reads the shared memory of net/event_log.h. A descriptor of -1 gives an empty log. */
int network_log_read(int fd, json_t **out, struct err *e);
/* Reads what guest_keep_network_log stored in a session's log directory, or gives an empty log. */
int network_log_load(int dir_fd, json_t **out, struct err *e);
