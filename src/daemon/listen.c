#include "daemon/listen.h"

#include <netdb.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scope.h"
#include "base/text.h"
#include "command/command.h"

DEFINE_DROP(struct addrinfo *, freeaddrinfo)

static bool is_v6(const struct listener *listener)
{
    return listener->address.any.sa_family == AF_INET6;
}

int listener_resolve(const char *address, struct listener *out, struct err *e)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || !text_to_u64(colon + 1, &port) || port > UINT16_MAX ||
        (address[0] != '[' && strchr(address, ':') != colon))
        return err_wrong_call(e, "\"%s\" is not HOST:PORT, such as 127.0.0.1:7420 or [::1]:7420",
                              address);
    int length = (int)(colon - address), brackets = address[0] == '[' && colon[-1] == ']';
    char name[sizeof out->host];
    TEXT_FORMAT(out->host, "%.*s", length, address);
    TEXT_FORMAT(name, "%.*s", length - 2 * brackets, address + brackets);

    AUTO(freeaddrinfo_drop) struct addrinfo *found = NULL;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(name, colon + 1, &hints, &found);
    if (failure)
        return err_set(e, -EINVAL, "cannot listen on %s: %s", address, gai_strerror(failure));
    memcpy(&out->address, found->ai_addr, MIN(found->ai_addrlen, sizeof out->address));
    out->port = (unsigned)port;
    out->loopback = is_v6(out) ? IN6_IS_ADDR_LOOPBACK(&out->address.v6.sin6_addr)
                               : ntohl(out->address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return 0;
}

int listener_adopt(struct listener *listener, int fd, struct err *e)
{
    listener->fd = fd;
    if (getsockname(fd, &listener->address.any, &(socklen_t){sizeof listener->address}) < 0)
        return err_sys(e, "asking for the port of %s", listener->host);
    listener->port =
        ntohs(is_v6(listener) ? listener->address.v6.sin6_port : listener->address.v4.sin_port);
    return 0;
}

int listener_open(struct listener *listener, struct err *e)
{
    struct sockaddr *address = &listener->address.any;
    socklen_t length = sizeof listener->address;
    AUTO_FD int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s:%u", listener->host, listener->port);
    return listener_adopt(listener, fd_take(&fd), e);
}

int listen_in_directory(int dir_fd, const char *name, struct err *e)
{
    /* The path goes through the descriptor, since a socket's path may be only 107 bytes long. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    unlinkat(dir_fd, name, 0);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s", name);
    return fd_take(&fd);
}
