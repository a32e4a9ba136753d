#include "net/netlink.h"

#include <linux/filter.h>
#include <string.h>
#include <sys/socket.h>

#define LARGEST_REQUEST (1 << 20)

int netlink_open(int protocol, struct err *e)
{
    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
    if (fd < 0 || setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &(int){1}, sizeof(int)) < 0)
        return err_sys(e, "opening a netlink socket");
    /* If this fails, only the very largest policies fail, with an error. */
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){LARGEST_REQUEST}, sizeof(int));
    return fd_take(&fd);
}

int netlink_watch(unsigned groups, size_t offset, uint8_t value, struct err *e)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, (uint32_t)offset),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog filter = {COUNT_OF(steps), steps};
    const struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
    AUTO_FD int fd = netlink_open(NETLINK_ROUTE, e);
    if (fd < 0)
        return err_code(e);
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return err_sys(e, "subscribing to network events");
    return fd_take(&fd);
}

void netlink_drain(int fd)
{
    char discarded;
    while (recv(fd, &discarded, 1, 0) >= 0 || errno == ENOBUFS)
        continue;
}

struct nlmsghdr *netlink_add(struct netlink_request *request, uint16_t type, uint16_t flags,
                             const void *header, size_t size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(
        request->last ? mnl_nlmsg_get_payload_tail(request->last) : request->bytes);
    message->nlmsg_type = type;
    message->nlmsg_flags = flags | NLM_F_REQUEST;
    memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
    return request->last = message;
}

/* mnl_cb_run is not used, because it takes a dump that ends with an error for a whole one. */
int netlink_call(int fd, const struct netlink_request *request, netlink_visitor *visit,
                 void *context, struct err *e)
{
    const char *start = request->bytes, *end = mnl_nlmsg_get_payload_tail(request->last);
    if (send(fd, start, (size_t)(end - start), 0) < 0)
        return err_sys(e, "sending to the kernel");

    /* The kernel replies within send and recv, so the reply is whole once there is no more. */
    struct nlmsghdr replies[512];
    bool replied = false;
    int failure = 0;
    for (int left; (left = (int)recv(fd, replies, sizeof replies, 0)) > 0;) {
        for (struct nlmsghdr *one = replies; mnl_nlmsg_ok(one, left);
             one = mnl_nlmsg_next(one, &left)) {
            if (one->nlmsg_type == NLMSG_ERROR || one->nlmsg_type == NLMSG_DONE) {
                replied = true;
                failure = failure ? failure : -*(const int *)mnl_nlmsg_get_payload(one);
            } else if (visit) {
                visit(context, one);
            }
        }
    }
    if (replied && !failure && errno == EAGAIN)
        return 0;
    errno = failure ? failure : errno;
    return err_sys(e, "the kernel refused");
}

void netlink_get(const struct nlmsghdr *reply, size_t header_size, uint16_t type, void *out,
                 size_t size)
{
    const struct nlattr *one;
    mnl_attr_for_each(one, reply, header_size)
    {
        if (mnl_attr_get_type(one) == type && mnl_attr_get_payload_len(one) >= size)
            memcpy(out, mnl_attr_get_payload(one), size);
    }
}
