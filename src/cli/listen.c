#include "cli/listen.h"

#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scope.h"
#include "base/text.h"
#include "cli/command.h"

DEFINE_DROP(struct addrinfo *, freeaddrinfo)

static int describe_bound(int fd, struct listener *out, struct err *e)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound;
    memset(&bound, 0, sizeof bound);
    socklen_t length = sizeof bound;
    if (getsockname(fd, &bound.any, &length) < 0)
        return err_sys(e, "reading a socket's address");
    bool v6 = bound.any.sa_family == AF_INET6;
    out->port = ntohs(v6 ? bound.v6.sin6_port : bound.v4.sin_port);
    out->loopback = v6 ? IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr)
                       : ntohl(bound.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return 0;
}

int listen_tcp(const char *address, struct listener *out, struct err *e)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || !text_to_u64(colon + 1, &port) || port > UINT16_MAX)
        return err_wrong_call(e, "\"%s\" is not HOST:PORT, such as 127.0.0.1:7420", address);
    int length = (int)(colon - address), brackets = address[0] == '[' && colon[-1] == ']';
    char name[sizeof out->host];
    TEXT_FORMAT(out->host, "%.*s", length, address);
    TEXT_FORMAT(name, "%.*s", length - 2 * brackets, address + brackets);

    AUTO(freeaddrinfo_drop) struct addrinfo *found = NULL;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(name, colon + 1, &hints, &found);
    if (failure)
        return err_set(e, -EINVAL, "cannot listen on %s: %s", address, gai_strerror(failure));
    AUTO_FD int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s", address);
    if (describe_bound(fd, out, e) < 0)
        return err_code(e);
    out->fd = fd_take(&fd);
    return 0;
}

int listen_in_directory(int dir_fd, const char *name, struct err *e)
{
    /* By way of the descriptor, since a socket's path may be only 107 bytes long. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    unlinkat(dir_fd, name, 0);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "cannot listen on %s", name);
    return fd_take(&fd);
}
