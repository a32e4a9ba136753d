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

/* Some places are always left for visitors who have not yet said where they are going. */
enum { PLACES = MAX_VISITS + 512 };
enum { VISIT_STACK = 512 << 10, BACK_OFF_MS = 50 };

struct visitor {
    struct preview *preview;
    pthread_t thread;
    int socket; /* -1 once the visit is over, and its thread can be joined */
    bool in_use;
    uint64_t arrival;
    _Atomic enum visit_standing standing;
};

struct preview {
    struct service *service;
    char *domain;
    int listen_fd, stop_fd;
    pthread_t thread;
    pthread_mutex_t lock; /* of each visitor's socket */
    uint64_t arrivals;
    struct visitor visitors[PLACES];
};

static void *serve_visitor(void *argument)
{
    struct visitor *visitor = argument;
    struct preview *preview = visitor->preview;
    preview_visit_evictably(preview->service, preview->domain, visitor->socket, preview->stop_fd,
                            &visitor->standing);
    LOCKED(&preview->lock);
    fd_drop(&visitor->socket);
    return NULL;
}

/* Joins the threads whose visits are over. NULL if every place is taken. */
static struct visitor *find_place(struct preview *preview)
{
    struct visitor *place = NULL;
    LOCKED(&preview->lock);
    for (struct visitor *visitor = preview->visitors; visitor < preview->visitors + PLACES;
         visitor++) {
        if (visitor->in_use && visitor->socket < 0) {
            pthread_join(visitor->thread, NULL);
            visitor->in_use = false;
        }
        if (!place && !visitor->in_use)
            place = visitor;
    }
    return place;
}

/* Cuts off the visitor who has been longest without a place in any project's share. */
static struct visitor *evict_oldest(struct preview *preview)
{
    struct visitor *oldest = NULL;
    enum visit_standing waiting = VISIT_WAITING;
    LOCKED(&preview->lock);
    for (struct visitor *visitor = preview->visitors; visitor < preview->visitors + PLACES;
         visitor++) {
        if (visitor->standing == VISIT_WAITING && (!oldest || visitor->arrival < oldest->arrival))
            oldest = visitor;
    }
    if (!oldest || !atomic_compare_exchange_strong(&oldest->standing, &waiting, VISIT_EVICTED))
        return NULL;
    if (oldest->socket >= 0)
        shutdown(oldest->socket, SHUT_RDWR);
    return oldest;
}

/* Connections that send nothing, or that were refused, must not keep other visitors waiting. */
static struct visitor *make_place(struct preview *preview)
{
    struct visitor *place = find_place(preview);
    if (!place && (place = evict_oldest(preview))) {
        pthread_join(place->thread, NULL);
        place->in_use = false;
    }
    return place;
}

/* False if there is no room for one now; it then waits in the kernel's queue. */
static bool admit_visitor(struct preview *preview, const pthread_attr_t *attributes)
{
    struct visitor *visitor = make_place(preview);
    if (!visitor)
        return false;
    visitor->preview = preview;
    visitor->arrival = preview->arrivals++;
    visitor->standing = VISIT_WAITING;
    visitor->socket = accept4(preview->listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (visitor->socket < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    setsockopt(visitor->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    visitor->in_use = pthread_create(&visitor->thread, attributes, serve_visitor, visitor) == 0;
    if (!visitor->in_use)
        fd_drop(&visitor->socket);
    return visitor->in_use;
}

static void *admit_visitors(void *argument)
{
    struct preview *preview = argument;
    struct pollfd watched[] = {{.fd = preview->stop_fd, .events = POLLIN},
                               {.fd = preview->listen_fd, .events = POLLIN}};
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, VISIT_STACK);
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) {
        if (!admit_visitor(preview, &small))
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
        (errno = pthread_create(&preview->thread, NULL, admit_visitors, preview)))
        return err_sys(e, "starting the listener for exposed ports");
    *out = TAKE(preview);
    return 0;
}

void preview_stop(struct preview *preview)
{
    eventfd_write(preview->stop_fd, 1);
    pthread_join(preview->thread, NULL);
    for (size_t i = 0; i < PLACES; i++) {
        if (preview->visitors[i].in_use)
            pthread_join(preview->visitors[i].thread, NULL);
    }
    preview_free(preview);
}
