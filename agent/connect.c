#include "agent/connect.h"

#include <arpa/inet.h>
#include <resolv.h>
#include <string.h>

#include "agent/files.h"
#include "base/scope.h"

enum { MAX_ADDRESSES = 8, CONNECT_SECONDS = 15 };

/* A static program cannot use getaddrinfo, which loads its modules from the image. */
static size_t resolve(const char *host, struct in_addr out[static MAX_ADDRESSES])
{
    static unsigned char answer[NS_MAXMSG];
    size_t count = 0;
    ns_msg message;
    ns_rr record;
    if (inet_pton(AF_INET, host, out) == 1)
        return 1;
    int length = res_query(host, ns_c_in, ns_t_a, answer, sizeof answer);
    if (length < 0 || ns_initparse(answer, length, &message) < 0)
        return 0;
    for (int i = 0; count < MAX_ADDRESSES && ns_parserr(&message, ns_s_an, i, &record) == 0; i++) {
        if (ns_rr_type(record) == ns_t_a && ns_rr_rdlen(record) == sizeof *out)
            memcpy(&out[count++], ns_rr_rdata(record), sizeof *out);
    }
    return count;
}

static int connect_to_any(const char *host, unsigned port, struct err *e)
{
    struct in_addr addresses[MAX_ADDRESSES];
    size_t count = resolve(host, addresses);
    for (size_t i = 0; i < count; i++) {
        struct sockaddr_in to = {
            .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = addresses[i]};
        AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS, 0},
                   sizeof(struct timeval));
        if (connect(fd, (struct sockaddr *)&to, sizeof to) == 0)
            return fd_take(&fd);
    }
    const char *why =
        !count ? "it has no open address" : strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
    return err_set(e, -ECONNREFUSED,
                   "cannot connect to %.255s:%u (%s); the network policy and the closed ranges "
                   "apply to it",
                   host, port, why);
}

int connect_and_relay(const char *host, unsigned port, struct err *e)
{
    AUTO_FD int fd = connect_to_any(host, port, e);
    if (fd < 0)
        return fd;
    pid_t sender = fork();
    if (sender == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        close(3);
        copy_contents(STDIN_FILENO, fd);
        shutdown(fd, SHUT_RDWR);
        _exit(0);
    }
    if (sender < 0 || copy_contents(fd, STDOUT_FILENO) < 0)
        return err_sys(e, "the connection to %.255s failed", host);
    return 0;
}
