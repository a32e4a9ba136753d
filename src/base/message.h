/*
 * message.h: whole messages, with descriptors attached, between our own processes.
 *
 * For SOCK_SEQPACKET sockets. Received descriptors are close-on-exec.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/err.h"

#define MESSAGE_MAX_FDS 8

struct message_fds {
    int fd[MESSAGE_MAX_FDS];
    size_t count;
};

int message_pair(int ends[static 2], struct err *e);

/* `fds` may be NULL. They stay the caller's. */
int message_send(int socket, const void *bytes, size_t length, const struct message_fds *fds,
                 struct err *e);

/*
 * Returns the message's length; -EPIPE once the peer has gone, and -EMSGSIZE for one that is
 * longer than `size` or brings descriptors where `fds` is NULL.
 */
ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds, struct err *e);

/* Closes those that were not taken with fd_take. */
void message_fds_close(struct message_fds *fds);
