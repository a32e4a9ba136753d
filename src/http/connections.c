#include "http/connections.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/scope.h"

struct connection {
    struct idle_connections *idle;
    TAILQ_ENTRY(connection) link;
    bool is_listed;
    int socket; /* libmicrohttpd closes it only after it has told us that the connection ended */
};

void idle_connections_init(struct idle_connections *idle)
{
    *idle = (struct idle_connections){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&idle->oldest_first);
}

bool idle_connections_are_many(struct idle_connections *idle)
{
    LOCKED(&idle->lock);
    return idle->count > IDLE_CONNECTIONS_KEPT_ALIVE;
}

void idle_connections_close(struct idle_connections *idle)
{
    LOCKED(&idle->lock);
    for (struct connection *each = TAILQ_FIRST(&idle->oldest_first); each;
         each = TAILQ_NEXT(each, link))
        shutdown(each->socket, SHUT_RDWR);
}

/* The caller holds the list's lock. */
static void unlist(struct connection *connection)
{
    if (!connection->is_listed)
        return;
    TAILQ_REMOVE(&connection->idle->oldest_first, connection, link);
    connection->idle->count--;
    connection->is_listed = false;
}

static void set_idle(struct connection *connection, bool is_idle)
{
    struct idle_connections *idle = connection->idle;
    LOCKED(&idle->lock);
    unlist(connection);
    if (!is_idle)
        return;
    TAILQ_INSERT_TAIL(&idle->oldest_first, connection, link);
    connection->is_listed = true;
    if (++idle->count > IDLE_CONNECTIONS_MAX) {
        struct connection *oldest = TAILQ_FIRST(&idle->oldest_first);
        shutdown(oldest->socket, SHUT_RDWR);
        unlist(oldest);
    }
}

void connection_notify(void *idle, struct MHD_Connection *handle, void **context,
                       enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        AUTO_FREE struct connection *ended = TAKE(*context);
        if (ended) {
            set_idle(ended, false);
            ended->idle->open_count--;
        }
        return;
    }
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct connection *connection = *context = malloc(sizeof *connection);
    if (!connection) {
        shutdown(socket, SHUT_RDWR);
        return;
    }
    *connection = (struct connection){.idle = idle, .socket = socket};
    connection->idle->open_count++;
    set_idle(connection, true);
}

void connection_set_idle(struct MHD_Connection *handle, bool is_idle)
{
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (connection)
        set_idle(connection, is_idle);
}

/*
 * libmicrohttpd 0.9.75 marks the connection as closed and then writes to it, while its own thread
 * may be freeing it. That thread calls connection_notify first, and so waits there for this lock.
 */
void connection_close_upgraded(struct idle_connections *idle,
                               struct MHD_UpgradeResponseHandle *handle)
{
    LOCKED(&idle->lock);
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

void connection_allow_idle(struct MHD_Connection *connection, unsigned seconds)
{
    /* libmicrohttpd restarts its clock only when the timeout changes from none. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0u);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

bool connection_has_hung_up(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd watched = {.fd = info ? info->connect_fd : -1, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}
