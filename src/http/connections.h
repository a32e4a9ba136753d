/*
 * connections.h: bounds a listener's connections that carry no authenticated request.
 *
 * A connection counts against its caller while it carries a request with a valid token. At any
 * other time it is idle: it has sent nothing yet, or part of a head, or an anonymous request, or it
 * is kept alive between requests. Each one still has a thread and a buffer, and without a bound
 * anyone could take all of a listener's connections.
 */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Past this many, replies close their connections: a buffer that is used again stays resident. */
#define IDLE_CONNECTIONS_KEPT_ALIVE 512
/* Past this many, the one that has been idle longest is closed. */
#define IDLE_CONNECTIONS_MAX 2048

struct idle_connections {
    pthread_mutex_t lock;
    TAILQ_HEAD(, connection) oldest_first;
    unsigned count;
    atomic_uint open_count; /* of all the listener's connections, idle or not */
};

void idle_connections_init(struct idle_connections *idle);
bool idle_connections_are_many(struct idle_connections *idle);
void idle_connections_close(struct idle_connections *idle);

/* For MHD_OPTION_NOTIFY_CONNECTION, with a struct idle_connections. */
void connection_notify(void *idle, struct MHD_Connection *handle, void **context,
                       enum MHD_ConnectionNotificationCode event);
void connection_set_idle(struct MHD_Connection *handle, bool is_idle);
void connection_close_upgraded(struct idle_connections *idle,
                               struct MHD_UpgradeResponseHandle *handle);

/* Gives the connection this long again, from now; 0 is for ever. */
void connection_allow_idle(struct MHD_Connection *connection, unsigned seconds);
bool connection_has_hung_up(struct MHD_Connection *connection);
