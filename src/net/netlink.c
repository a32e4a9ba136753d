#include "net/netlink.h"

#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

#define LARGEST_REQUEST (1 << 20)

int netlink_open(int protocol, struct err *e)
{
    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
    if (fd < 0 || setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &(int){1}, sizeof(int)) < 0)
        return err_sys(e, "opening a netlink socket");
    /* Without it only the very largest policies fail, and they say so. */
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

static void add_padded(struct buf *b, const void *bytes, size_t length)
{
    buf_add(b, bytes, length);
    buf_add(b, "\0\0\0", NLMSG_ALIGN(length) - length);
}

size_t netlink_begin(struct buf *b, uint16_t type, uint16_t flags, const void *header, size_t size)
{
    size_t mark = b->length;
    const struct nlmsghdr message = {.nlmsg_type = type, .nlmsg_flags = flags | NLM_F_REQUEST};
    buf_add(b, &message, sizeof message);
    add_padded(b, header, size);
    return mark;
}

void netlink_end(struct buf *b, size_t mark)
{
    if (!b->failed)
        ((struct nlmsghdr *)(b->bytes + mark))->nlmsg_len = (uint32_t)(b->length - mark);
}

size_t netlink_nest(struct buf *b, uint16_t type)
{
    size_t mark = b->length;
    buf_add(b, &(struct nlattr){.nla_type = type | NLA_F_NESTED}, sizeof(struct nlattr));
    return mark;
}

void netlink_end_nest(struct buf *b, size_t mark)
{
    b->failed |= b->length - mark > UINT16_MAX;
    if (!b->failed)
        ((struct nlattr *)(b->bytes + mark))->nla_len = (uint16_t)(b->length - mark);
}

void netlink_put(struct buf *b, uint16_t type, const void *bytes, size_t length)
{
    const struct nlattr attribute = {(uint16_t)(sizeof attribute + length), type};
    buf_add(b, &attribute, sizeof attribute);
    add_padded(b, bytes, length);
}

void netlink_put_u32(struct buf *b, uint16_t type, uint32_t value)
{
    netlink_put(b, type, &value, sizeof value);
}

void netlink_put_text(struct buf *b, uint16_t type, const char *text)
{
    netlink_put(b, type, text, strlen(text) + 1);
}

int netlink_call(int fd, const struct buf *request, netlink_visitor *visit, void *context,
                 struct err *e)
{
    if (buf_check(request, e) < 0)
        return err_code(e);
    if (send(fd, request->bytes, request->length, 0) < 0)
        return err_sys(e, "sending to the kernel");
    /* The kernel answers within send and recv, so the reply is whole once there is no more. */
    struct nlmsghdr replies[512];
    bool answered = false;
    int failure = 0;
    for (ssize_t left; (left = recv(fd, replies, sizeof replies, 0)) > 0;) {
        for (struct nlmsghdr *one = replies; NLMSG_OK(one, left); one = NLMSG_NEXT(one, left)) {
            if (one->nlmsg_type == NLMSG_ERROR || one->nlmsg_type == NLMSG_DONE) {
                answered = true;
                failure = failure ? failure : -*(const int *)NLMSG_DATA(one);
            } else if (visit) {
                visit(context, one);
            }
        }
    }
    if (answered && !failure && errno == EAGAIN)
        return 0;
    errno = failure ? failure : errno;
    return err_sys(e, "the kernel refused");
}

bool netlink_get(const struct nlmsghdr *reply, size_t header_size, uint16_t type, void *out,
                 size_t size)
{
    const struct rtattr *one = (const void *)((const char *)reply + NLMSG_SPACE(header_size));
    for (int left = (int)NLMSG_PAYLOAD(reply, header_size); RTA_OK(one, left);
         one = RTA_NEXT(one, left)) {
        if (one->rta_type == type && RTA_PAYLOAD(one) >= size) {
            memcpy(out, RTA_DATA(one), size);
            return true;
        }
    }
    return false;
}
