#include "net/proxy/dial.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/io.h"
#include "net/cidr.h"
#include "net/dns.h"

#define CONNECT_TIMEOUT_MS (15 * SECOND_MS)
#define MOST_ADDRESSES_TRIED 3
#define LOOKUP_TIMEOUT_MS (4 * SECOND_MS)
#define LOOKUP_TRIES 4
/* slirp4netns has a window of 64 KiB, and delays its acknowledgement of a segment that is alone. */
#define SEGMENT_BYTES 21800

/* Returns the socket, whose connection may still be on its way. */
static int start_connecting(int type, uint32_t address, uint16_t port, struct err *e)
{
    const struct sockaddr_in to = {AF_INET, htons(port), .sin_addr = {htonl(address)}};
    AUTO_FD int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && type == SOCK_STREAM)
        setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){SEGMENT_BYTES}, sizeof(int));
    if (fd < 0 ||
        (connect(fd, (const struct sockaddr *)&to, sizeof to) < 0 && errno != EINPROGRESS))
        return err_sys(e, "connecting");
    return fd_take(&fd);
}

int dial_address(uint32_t address, uint16_t port, struct link *out, struct err *e)
{
    int failure = 0;
    AUTO_FD int fd = start_connecting(SOCK_STREAM, address, port, e);
    if (fd < 0)
        return fd;
    if (io_wait(fd, POLLOUT, clock_steady_ms() + CONNECT_TIMEOUT_MS) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0 ||
        (errno = failure))
        return err_sys(e, "connecting");
    return link_open(out, fd_take(&fd), e);
}

static int look_up(const char *name, struct dns_answer *out, struct err *e)
{
    AUTO_BUF struct buf sent = {0};
    struct dns_query query;
    uint8_t reply[NS_PACKETSZ];
    dns_write_query(&sent, name);
    AUTO_FD int fd = start_connecting(SOCK_DGRAM, INADDR_LOOPBACK, NS_DEFAULTPORT, e);
    if (fd < 0 || buf_check(&sent, e) < 0)
        return err_code(e);
    for (int i = 0; i < LOOKUP_TRIES; i++) {
        if (dns_read_query(sent.bytes, sent.length, &query) != ns_r_noerror ||
            send(fd, sent.bytes, sent.length, 0) < 0)
            break;
        if (io_wait(fd, POLLIN, clock_steady_ms() + LOOKUP_TIMEOUT_MS) < 0)
            continue;
        ssize_t length = recv(fd, reply, sizeof reply, 0);
        if (length <= 0 || dns_read_answer(reply, (size_t)length, &query, out) < 0 ||
            out->code != ns_r_noerror)
            break;
        return out->address_count > 0
                   ? 0
                   : err_set(e, -EHOSTUNREACH, "it has no IPv4 address that a sandbox may reach");
    }
    return err_set(e, -EHOSTUNREACH, "its name does not resolve");
}

int dial_name(const char *name, uint16_t port, struct link *out, struct err *e)
{
    struct range literal;
    struct dns_answer answer;
    if (cidr_parse(name, &literal) == CIDR_IPV4)
        return dial_address(literal.first, port, out, e);
    if (look_up(name, &answer, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < MIN(answer.address_count, MOST_ADDRESSES_TRIED); i++) {
        if (dial_address(answer.addresses[i], port, out, e) == 0)
            return 0;
    }
    return err_code(e);
}
