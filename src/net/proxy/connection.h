/* connection.h: the guest's TCP connections, each on a thread of its own. */
#pragma once

#include "net/event_log.h"

/* Takes the socket. One past the limit is reset. */
void connection_start(int fd, struct event_ring *log);
/* Ends those that the present settings would treat in another way. */
void connections_judge_again(void);
