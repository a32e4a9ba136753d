#include "net/proxy/connection.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "net/proxy/dial.h"
#include "net/proxy/exchange.h"
#include "net/proxy/hello.h"
#include "net/proxy/tls.h"
#include "net/proxy_protocol.h"

#define STACK_BYTES (512 << 10)
#define HELLO_TIMEOUT_MS (30 * SECOND_MS)
/* After this long without a byte, the protocol may be one in which the server speaks first. */
#define SILENT_CLIENT_MS(port) ((port) == HTTPS_PORT ? 10 * SECOND_MS : 25)
/* If that server cannot be reached, a slow client of TLS still has this long to earn its 502. */
#define LATE_HELLO_MS (3 * SECOND_MS)

#define POSTGRES_TLS_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"
#define POSTGRES_TLS_REQUEST_SIZE 8
#define POSTGRES_TLS_ACCEPTED "S"

struct connection {
    LIST_ENTRY(connection) judged;
    struct link guest, server;
    struct opening opening;
    enum verdict verdict;
    struct event_ring *log;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, connection) judged;
static atomic_uint count;

static enum verdict judge(const struct opening *opening)
{
    AUTO_SETTINGS struct proxy_settings *settings = proxy_settings_hold();
    return proxy_settings_judge(settings, opening);
}

void connections_judge_again(void)
{
    struct connection *c;
    LOCKED(&lock);
    LIST_FOREACH(c, &judged, judged)
    {
        /* This resets the connection and wakes its thread. An orderly end would look complete. */
        if (judge(&c->opening) != c->verdict)
            (void)connect(c->guest.fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                          sizeof(struct sockaddr));
    }
}

/* PostgreSQL's clients ask before they begin TLS, so their server name is had by agreeing. */
static void agree_to_postgres(struct connection *c)
{
    if (c->opening.is_postgres || link_unread(&c->guest) != POSTGRES_TLS_REQUEST_SIZE ||
        memcmp(link_bytes(&c->guest), POSTGRES_TLS_REQUEST, POSTGRES_TLS_REQUEST_SIZE) != 0)
        return;
    c->opening.is_postgres = true;
    link_take(&c->guest, POSTGRES_TLS_REQUEST_SIZE);
    link_write(&c->guest, POSTGRES_TLS_ACCEPTED, 1);
}

static bool ask_postgres(struct link *server)
{
    int64_t deadline = clock_steady_ms() + HELLO_TIMEOUT_MS;
    link_write(server, POSTGRES_TLS_REQUEST, POSTGRES_TLS_REQUEST_SIZE);
    while (link_unread(server) == 0 && !server->has_ended &&
           (link_pump(server) || link_wait(server, NULL, deadline) == 0))
        continue;
    if (link_unread(server) != 1 || *link_bytes(server) != *POSTGRES_TLS_ACCEPTED)
        return false;
    link_take(server, 1);
    return true;
}

/* Learns the server name, if the guest has one to give. It may connect to the address meanwhile. */
static void await_opening(struct connection *c)
{
    struct link *guest = &c->guest, *server = &c->server;
    bool needs_name = judge(&c->opening) == VERDICT_REFUSE, may_dial = !needs_name;
    int64_t dial_at = clock_steady_ms() + SILENT_CLIENT_MS(c->opening.port);
    int64_t deadline = clock_steady_ms() + HELLO_TIMEOUT_MS;
    for (struct err ignored;;) {
        link_pump(guest);
        link_pump(server);
        if (needs_name)
            agree_to_postgres(c);
        if (hello_read(link_bytes(guest), link_unread(guest), c->opening.name) ||
            link_unread(guest) == LINK_BUFFER_BYTES || guest->has_ended ||
            link_unread(server) > 0 || server->has_ended)
            return;
        may_dial &= link_unread(guest) == 0;
        if (link_wait(guest, server, may_dial ? dial_at : deadline) == 0)
            continue;
        if (!may_dial)
            return;
        may_dial = false;
        bool is_open = dial_address(c->opening.address, c->opening.port, server, &ignored) == 0;
        deadline = clock_steady_ms() + (is_open ? DAY_MS : LATE_HELLO_MS);
    }
}

static void refuse(struct connection *c, const char *reason)
{
    struct network_event event = {
        .kind = EVENT_CONNECTION_REFUSED, .address = c->opening.address, .port = c->opening.port};
    TEXT_COPY(event.name, c->opening.name);
    TEXT_COPY(event.reason, reason);
    event_ring_add(c->log, &event);
}

/* A server that cannot be reached shows as a reset. */
static void pass(struct connection *c)
{
    struct err e;
    const struct opening *opening = &c->opening;
    int result = 0;
    if (c->verdict == VERDICT_PASS_BY_NAME)
        result = dial_name(opening->name, opening->port, &c->server, &e);
    else if (c->server.fd < 0)
        result = dial_address(opening->address, opening->port, &c->server, &e);
    if (result == 0 && (!opening->is_postgres || ask_postgres(&c->server)))
        link_join(&c->guest, &c->server);
}

static int answer_as_server(struct connection *c, struct err *e)
{
    AUTO_SETTINGS struct proxy_settings *settings = proxy_settings_hold();
    return tls_accept(&c->guest, c->opening.name, &settings->issuer, e);
}

static void act(struct connection *c)
{
    struct err e;
    /* A connection that was made to the guest's choice of address serves only that choice. */
    if (c->verdict != VERDICT_PASS)
        link_close(&c->server);
    if (c->verdict == VERDICT_REFUSE) {
        refuse(c, *c->opening.name ? "its server name is not allowed"
                                   : "only TLS with a server name may go to a domain's address");
    } else if (c->verdict != VERDICT_INTERCEPT) {
        pass(c);
    } else if (answer_as_server(c, &e) < 0) {
        refuse(c, e.text);
        link_finish(&c->guest, true); /* The alert says why. */
    } else {
        exchange_requests(&c->guest, &c->opening, c->log);
    }
}

static void connection_free(struct connection *c)
{
    link_close(&c->server);
    link_close(&c->guest);
    free(c);
    count--;
}

static void *serve(void *argument)
{
    struct connection *c = argument;
    await_opening(c);
    /* The verdict is made under the lock, so no change of the settings can miss it. */
    pthread_mutex_lock(&lock);
    c->verdict = judge(&c->opening);
    LIST_INSERT_HEAD(&judged, c, judged);
    pthread_mutex_unlock(&lock);
    act(c);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(c, judged);
    pthread_mutex_unlock(&lock);
    connection_free(c);
    return NULL;
}

static bool start_thread(struct connection *c)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool has_started = pthread_create(&thread, &attributes, serve, c) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

void connection_start(int fd, struct event_ring *log)
{
    struct sockaddr_in dialled = {0};
    struct err e;
    AUTO_FD int socket = fd;
    struct connection *c = malloc(sizeof *c);
    if (!c)
        return;
    bool has_room = ++count <= PROXY_MAX_CONNECTIONS;
    /* A diverted connection keeps the address that the guest dialled as its own. */
    bool is_known = getsockname(fd, (struct sockaddr *)&dialled, &(socklen_t){sizeof dialled}) == 0;
    *c = (struct connection){
        .server = NO_LINK,
        .opening = {.address = ntohl(dialled.sin_addr.s_addr), .port = ntohs(dialled.sin_port)},
        .log = log};
    if (link_open(&c->guest, fd_take(&socket), &e) == 0 && is_known && has_room && start_thread(c))
        return;
    refuse(c, has_room ? "the proxy is out of memory or threads"
                       : "the proxy has all the connections that it may");
    connection_free(c);
}
