#include "audit/mark/listener.h"

#include <netdb.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define NO_GRPC "the relay was spoken to in HTTP/2, as gRPC is, and can mark only HTTP/1"

enum { STOP, LISTENER, FIRST_CLIENT, TLS_HANDSHAKE = 0x16 };

DEFINE_DROP(struct addrinfo *, freeaddrinfo)

int relay_listen(const char *address, struct buf *url, struct err *e)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || !text_to_u64(colon + 1, &port) || port > UINT16_MAX)
        return err_set(e, -EINVAL, "\"%s\" is not HOST:PORT", address);
    char host[256], bound_port[NI_MAXSERV];
    int length = (int)(colon - address), bracket = *address == '[' && colon[-1] == ']';
    TEXT_FORMAT(host, "%.*s", length - 2 * bracket, address + bracket);
    AUTO(freeaddrinfo_drop) struct addrinfo *found = NULL;
    int failure =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return err_set(e, -EINVAL, "looking up %s: %s", host, gai_strerror(failure));
    AUTO_FD int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, bound_port, sizeof bound_port,
                    NI_NUMERICSERV) != 0)
        return err_sys(e, "listening on %s", address);
    buf_format(url, "http://%.*s:%s", length, address, bound_port);
    return fd_take(&fd);
}

/* A gRPC client fails at once on an answer in HTTP/1, where a GOAWAY would make it try again. */
static void refuse_http2(int fd)
{
    static const char answer[] =
        "HTTP/1.1 505 HTTP Version Not Supported\r\nConnection: close\r\n\r\n"
        "firsthand audit mark: " NO_GRPC "\n";
    send(fd, answer, sizeof answer - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void hand_on(struct relay *relay, int client)
{
    AUTO_FD int fd = client;
    char first[sizeof "PRI *"] = "";
    if (recv(fd, first, sizeof first - 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
        return;
    if (text_equal(first, "PRI *")) {
        relay_note_refused(relay, "a gRPC or HTTP/2 connection", NO_GRPC);
        refuse_http2(fd);
    } else if (*first == TLS_HANDSHAKE) {
        relay_note_refused(relay, "a TLS connection",
                           "the relay was spoken to in TLS; give the guest its http:// URL");
    } else {
        relay_serve(relay, fd_take(&fd));
    }
}

int relay_accept(struct relay *relay, int listener, int stop_fd, struct err *e)
{
    struct pollfd watched[FIRST_CLIENT + RELAY_MAX_CONNECTIONS] = {[STOP] = {stop_fd, POLLIN, 0}};
    int64_t deadlines[COUNT_OF(watched)];
    size_t count = FIRST_CLIENT;
    int status = 0;
    while (status == 0 && !watched[STOP].revents) {
        watched[LISTENER] = (struct pollfd){count < COUNT_OF(watched) ? listener : -1, POLLIN, 0};
        if (poll(watched, count, count > FIRST_CLIENT ? (int)SECOND_MS : -1) < 0 && errno != EINTR)
            status = err_sys(e, "waiting for connections");
        for (size_t i = count; i-- > FIRST_CLIENT;) {
            if (!watched[i].revents && clock_steady_ms() < deadlines[i])
                continue;
            hand_on(relay, watched[i].fd);
            watched[i] = watched[--count];
            deadlines[i] = deadlines[count];
        }
        int client = watched[LISTENER].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (client >= 0) {
            deadlines[count] = clock_steady_ms() + RELAY_TIMEOUT_SECONDS * SECOND_MS;
            watched[count++] = (struct pollfd){client, POLLIN, 0};
        }
    }
    while (count > FIRST_CLIENT)
        close(watched[--count].fd);
    return status;
}
