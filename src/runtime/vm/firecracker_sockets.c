#include "runtime/vm/firecracker_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "http/head.h"
#include "runtime/vm/firecracker.h"

#define MAX_REPLY (4 * KIB)
#define RETRY_MS 2

/*
 * Connecting by name would follow a link, and so could reach any socket of the daemon's. It does
 * not block, since only the listener decides when there is room. Returns -1 with errno set.
 */
static int connect_to(int dir_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_FD int file = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int fd = file < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d", file);
    return fd < 0 || connect(fd, (const void *)&address, sizeof address) < 0 ? -1 : fd_take(&fd);
}

bool firecracker_is_listening(int dir_fd)
{
    AUTO_FD int fd = connect_to(dir_fd, FIRECRACKER_API);
    return fd >= 0;
}

static int read_more(int fd, size_t most, struct buf *reply, int64_t deadline, struct err *e)
{
    char chunk[MAX_REPLY];
    if (reply->length >= MAX_REPLY)
        return err_set(e, -EMSGSIZE, "Firecracker's reply is too long");
    if (io_wait(fd, POLLIN, deadline) < 0)
        return err_sys(e, "waiting for Firecracker");
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk, most));
    if (count <= 0)
        return err_set(e, -EPIPE, "Firecracker has hung up");
    buf_add(reply, chunk, (size_t)count);
    return buf_check(reply, e);
}

static int read_reply(int fd, int64_t deadline, struct err *e)
{
    AUTO_BUF struct buf reply = {0};
    AUTO_HTTP_HEAD struct http_head head = {0};
    ssize_t head_size = 0;
    uint64_t body_size = 0;
    bool is_chunked;
    while (head_size == 0 || reply.length - (size_t)head_size < body_size) {
        if (read_more(fd, MAX_REPLY - reply.length, &reply, deadline, e) < 0)
            return err_code(e);
        if (head_size == 0)
            head_size = http_parse_response(reply.bytes, reply.length, &head);
        if (head_size < 0 || (head_size > 0 && !http_head_framing(&head, &is_chunked, &body_size)))
            return err_set(e, -EPROTO, "Firecracker's reply is not HTTP");
    }
    char shown[320];
    if (head.status == 204)
        return 0;
    return err_set(e, -EPROTO, "Firecracker refused: %s",
                   text_escape(shown, sizeof shown, reply.bytes + head_size, body_size));
}

/* Each request has a connection of its own, so a late reply cannot pass for the next one's. */
int firecracker_call(int dir_fd, const char *request, json_t *body, int64_t deadline, struct err *e)
{
    AUTO_JSON json_t *taken = body;
    AUTO_BUF struct buf text = {0}, whole = {0};
    json_append(&text, taken);
    buf_format(&whole,
               "%s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
               request, text.length, buf_text(&text));
    if (buf_check(&text, e) < 0 || buf_check(&whole, e) < 0)
        return err_code(e);
    AUTO_FD int fd = connect_to(dir_fd, FIRECRACKER_API);
    if (fd < 0)
        return err_sys(e, "connecting to Firecracker");
    if (message_send(fd, whole.bytes, whole.length, NULL, e) < 0 || read_reply(fd, deadline, e) < 0)
        return err_wrap(e, "%s", request);
    return 0;
}

/* The line says "OK" and a port, which is of no use here. The agent's own bytes follow it. */
static int ask_for_agent(int fd, int64_t deadline, struct err *e)
{
    char request[32];
    AUTO_BUF struct buf line = {0};
    TEXT_FORMAT(request, "CONNECT %d\n", BOOT_VSOCK_PORT);
    if (message_send(fd, request, strlen(request), NULL, e) < 0)
        return err_set(e, -EPIPE, "Firecracker has hung up");
    while (line.length == 0 || line.bytes[line.length - 1] != '\n') {
        if (read_more(fd, 1, &line, deadline, e) < 0)
            return err_code(e);
    }
    return 0;
}

int firecracker_connect_to_agent(int dir_fd, int64_t deadline, struct err *e)
{
    for (; clock_steady_ms() < deadline; clock_sleep_ms(RETRY_MS)) {
        AUTO_FD int fd = connect_to(dir_fd, FIRECRACKER_VSOCK);
        if (fd < 0)
            return err_set(e, -EPIPE, "the VM has ended");
        int result = ask_for_agent(fd, deadline, e);
        /* Firecracker hangs up if nothing listens, or if the guest is slow to say so. */
        if (result != -EPIPE)
            return result < 0 ? result : fd_take(&fd);
    }
    return err_set(e, -ETIMEDOUT, "the VM's agent does not listen");
}
