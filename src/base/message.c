#include "base/message.h"

#include <string.h>
#include <sys/socket.h>

#include "base/scope.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS)];
};

int message_pair(int ends[static 2], struct err *e)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making a socket pair");
    return 0;
}

int message_send(int socket, const void *bytes, size_t length, const struct message_fds *fds,
                 struct err *e)
{
    union control control;
    memset(&control, 0, sizeof control);
    struct iovec body = {.iov_base = (void *)bytes, .iov_len = length};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (fds && fds->count > 0) {
        size_t size = sizeof(int) * fds->count;
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(size);
        control.header.cmsg_len = CMSG_LEN(size);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds->fd, size);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0)
        return err_sys(e, "sending a message");
    return 0;
}

ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds, struct err *e)
{
    union control control;
    struct iovec body = {.iov_base = out, .iov_len = size};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    AUTO(message_fds_close) struct message_fds received = {0};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (length < 0 && errno != ECONNRESET)
        return err_sys(e, "receiving a message");
    if (length >= 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS) {
        received.count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received.fd, control.space + CMSG_LEN(0), received.count * sizeof(int));
    }
    if (length <= 0)
        return err_set(e, -EPIPE, "the other process has gone");
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) || (received.count > 0 && !fds))
        return err_set(e, -EMSGSIZE, "a message is larger than expected");
    if (fds) {
        *fds = received;
        received.count = 0;
    }
    return length;
}

void message_fds_close(struct message_fds *fds)
{
    while (fds->count > 0)
        fd_drop(&fds->fd[--fds->count]);
}
