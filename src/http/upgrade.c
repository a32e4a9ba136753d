/*
 * Connections that leave HTTP. Each gets a thread of its own, because under TLS the connection's
 * thread has to go on encrypting for it.
 */
#include <sys/socket.h>

#include "http/state.h"

struct upgrade {
    struct server *server;
    struct upgrade *next;
    struct upgrade_handler handler;
    struct MHD_UpgradeResponseHandle *handle;
    int socket;
    struct buf early;
};

void upgrade_discard(struct upgrade *upgrade)
{
    if (upgrade->handler.close)
        upgrade->handler.close(upgrade->handler.state);
    buf_free(&upgrade->early);
    free(upgrade);
}

static void finish(struct upgrade *upgrade)
{
    struct server *server = upgrade->server;
    LOCKED(&server->lock);
    struct upgrade **link = &server->upgrades;
    while (*link != upgrade)
        link = &(*link)->next;
    *link = upgrade->next;
    connection_close_upgraded(&server->idle, upgrade->handle);
    upgrade_discard(upgrade);
    pthread_cond_broadcast(&server->upgrade_ended);
}

static void *run(void *context)
{
    struct upgrade *upgrade = context;
    upgrade->handler.run(upgrade->handler.state, upgrade->socket, buf_text(&upgrade->early),
                         upgrade->early.length);
    finish(upgrade);
    return NULL;
}

static bool register_upgrade(struct upgrade *upgrade)
{
    struct server *server = upgrade->server;
    LOCKED(&server->lock);
    upgrade->next = server->upgrades;
    server->upgrades = upgrade;
    return !server->stopping;
}

static void hand_over(void *context, struct MHD_Connection *connection, void *request_context,
                      const char *early, size_t early_length, MHD_socket socket,
                      struct MHD_UpgradeResponseHandle *handle)
{
    struct request *request = request_context;
    struct upgrade *upgrade = TAKE(request->upgrade);
    pthread_t thread;
    upgrade->handle = handle;
    upgrade->socket = socket;
    buf_add(&upgrade->early, early, early_length);
    if (register_upgrade(upgrade) && !upgrade->early.failed &&
        pthread_create(&thread, NULL, run, upgrade) == 0)
        pthread_detach(thread);
    else
        finish(upgrade);
}

int reply_upgrade(struct request *request, const char *const *headers,
                  struct upgrade_handler handler, struct err *e)
{
    request->upgrade = malloc(sizeof *request->upgrade);
    if (!request->upgrade) {
        if (handler.close)
            handler.close(handler.state);
        return err_no_memory(e);
    }
    *request->upgrade = (struct upgrade){.server = request->server, .handler = handler};
    return reply_set(request, MHD_HTTP_SWITCHING_PROTOCOLS,
                     MHD_create_response_for_upgrade(hand_over, NULL), headers, e);
}

void upgrades_end_all(struct server *server)
{
    LOCKED(&server->lock);
    server->stopping = true;
    for (const struct upgrade *upgrade = server->upgrades; upgrade; upgrade = upgrade->next)
        shutdown(upgrade->socket, SHUT_RDWR);
    while (server->upgrades)
        pthread_cond_wait(&server->upgrade_ended, &server->lock);
}
