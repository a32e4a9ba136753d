#include "proxy/preview.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "proxy/preview_connection.h"
#include "proxy/preview_forward.h"

/* Some slots are always left for clients that have not yet sent their request. */
enum { SLOTS = MAX_PORT_CONNECTIONS + 512 };
enum { THREAD_STACK = 1 << 20, BACK_OFF_MS = 50 };

struct preview_slot {
    struct preview *preview;
    pthread_t thread;
    int socket; /* -1 once the connection is over, and its thread can be joined */
    bool in_use;
    uint64_t arrival;
    _Atomic enum connection_state state;
};

struct preview {
    struct service *service;
    char *domain;
    int listen_fd, stop_fd;
    pthread_t thread;
    pthread_mutex_t lock; /* guards each slot's socket */
    uint64_t arrivals;
    atomic_uint connections;
    atomic_bool is_draining;
    struct preview_slot slots[SLOTS];
};

static void *serve_slot(void *argument)
{
    struct preview_slot *slot = argument;
    struct preview *preview = slot->preview;
    preview->connections++;
    preview_serve(preview->service, preview->domain, slot->socket, preview->stop_fd, &slot->state);
    preview->connections--;
    LOCKED(&preview->lock);
    fd_drop(&slot->socket);
    return NULL;
}

/* Joins the threads whose connections are over. Returns NULL if every slot is taken. */
static struct preview_slot *find_slot(struct preview *preview)
{
    struct preview_slot *vacant = NULL;
    LOCKED(&preview->lock);
    for (struct preview_slot *slot = preview->slots; slot < preview->slots + SLOTS; slot++) {
        if (slot->in_use && slot->socket < 0) {
            pthread_join(slot->thread, NULL);
            slot->in_use = false;
        }
        if (!vacant && !slot->in_use)
            vacant = slot;
    }
    return vacant;
}

/* Shuts down the connection that has gone longest without being admitted to a project's share. */
static struct preview_slot *evict_oldest(struct preview *preview)
{
    struct preview_slot *oldest = NULL;
    enum connection_state waiting = CONNECTION_WAITING;
    LOCKED(&preview->lock);
    for (struct preview_slot *slot = preview->slots; slot < preview->slots + SLOTS; slot++) {
        if (slot->state == CONNECTION_WAITING && (!oldest || slot->arrival < oldest->arrival))
            oldest = slot;
    }
    if (!oldest || !atomic_compare_exchange_strong(&oldest->state, &waiting, CONNECTION_EVICTED))
        return NULL;
    if (oldest->socket >= 0)
        shutdown(oldest->socket, SHUT_RDWR);
    return oldest;
}

/* Connections that send nothing, or that were refused, must not keep other clients waiting. */
static struct preview_slot *make_slot(struct preview *preview)
{
    struct preview_slot *slot = find_slot(preview);
    if (!slot && (slot = evict_oldest(preview))) {
        pthread_join(slot->thread, NULL);
        slot->in_use = false;
    }
    return slot;
}

/* Returns false if there is no room now. The client then waits in the kernel's queue. */
static bool accept_client(struct preview *preview, const pthread_attr_t *attributes)
{
    struct preview_slot *slot = make_slot(preview);
    if (!slot)
        return false;
    slot->preview = preview;
    slot->arrival = preview->arrivals++;
    slot->state = CONNECTION_WAITING;
    slot->socket = accept4(preview->listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (slot->socket < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    setsockopt(slot->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    slot->in_use = pthread_create(&slot->thread, attributes, serve_slot, slot) == 0;
    if (!slot->in_use)
        fd_drop(&slot->socket);
    return slot->in_use;
}

static void *accept_clients(void *argument)
{
    struct preview *preview = argument;
    struct pollfd watched[] = {{.fd = preview->stop_fd, .events = POLLIN},
                               {.fd = preview->listen_fd, .events = POLLIN}};
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, THREAD_STACK);
    while ((poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) &&
           !preview->is_draining) {
        if (!accept_client(preview, &small))
            clock_sleep_ms(BACK_OFF_MS);
    }
    pthread_attr_destroy(&small);
    return NULL;
}

static void preview_free(struct preview *preview)
{
    fd_drop(&preview->listen_fd);
    fd_drop(&preview->stop_fd);
    free(preview->domain);
    free(preview);
}
DEFINE_DROP(struct preview *, preview_free)

int preview_start(struct service *service, int listen_fd, const char *domain, struct preview **out,
                  struct err *e)
{
    AUTO_FD int listener = listen_fd;
    AUTO(preview_free_drop) struct preview *preview = calloc(1, sizeof *preview);
    if (!preview)
        return err_no_memory(e);
    preview->service = service;
    preview->listen_fd = fd_take(&listener);
    preview->stop_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&preview->lock, NULL);
    if (preview->stop_fd < 0 || !(preview->domain = strdup(domain)) ||
        fcntl(preview->listen_fd, F_SETFL, O_NONBLOCK) < 0 ||
        (errno = pthread_create(&preview->thread, NULL, accept_clients, preview)))
        return err_sys(e, "starting the listener for exposed ports");
    *out = TAKE(preview);
    return 0;
}

void preview_stop_accepting(struct preview *preview)
{
    preview->is_draining = true;
}

unsigned preview_count_connections(struct preview *preview)
{
    return preview->connections;
}

void preview_stop(struct preview *preview)
{
    eventfd_write(preview->stop_fd, 1);
    pthread_join(preview->thread, NULL);
    for (size_t i = 0; i < SLOTS; i++) {
        if (preview->slots[i].in_use)
            pthread_join(preview->slots[i].thread, NULL);
    }
    preview_free(preview);
}

/* The other host sends nothing until it has the 101, so there are no early bytes. */
static void serve_tunnel(void *service, int socket, const void *early, size_t early_length)
{
    _Atomic enum connection_state state = CONNECTION_WAITING;
    preview_serve(service, NULL, socket, -1, &state);
}

int preview_accept_tunnel(struct service *service, struct request *request, struct err *e)
{
    return preview_forward_accept(service, request,
                                  (struct upgrade_handler){service, serve_tunnel, NULL}, e);
}
