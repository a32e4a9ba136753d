#include "guest/outbound.h"

#include <sys/socket.h>

#include "guest/hearsay_bytes.h"

struct outbound {
    struct stream *stream;
    int socket;
    struct hearsay *said;
    size_t said_sent;
    struct buf request;
    bool guest_ended, fetcher_ended, failed;
    struct err failure;
};

int outbound_open(struct guest *guest, const char *host, const char *port, int *socket_fd,
                  struct outbound **out, struct err *e)
{
    AUTO(outbound_close_drop) struct outbound *outbound = malloc(sizeof *outbound);
    if (!outbound)
        return err_no_memory(e);
    *outbound = (struct outbound){.socket = -1, .said = hearsay_new()};
    AUTO_JSON json_t *args = json_pack("[ss]", host, port);
    const struct task_spec task = {.kind = OPEN_BUILTIN,
                                   .flags = OPEN_WITH_INPUT | OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                                   .program = "connect",
                                   .args = args,
                                   .is_polled = true,
                                   .failure_reason = REFUSED_BUILD_FAILED};
    int ends[2];
    if (!args || !outbound->said)
        return err_no_memory(e);
    if (stream_open(guest, &task, &outbound->stream, e) < 0)
        return err_code(e);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making a socket");
    outbound->socket = ends[0];
    *socket_fd = ends[1];
    *out = TAKE(outbound);
    return 0;
}

void outbound_close(struct outbound *outbound)
{
    stream_close_drop(&outbound->stream);
    fd_drop(&outbound->socket);
    hearsay_free_drop(&outbound->said);
    buf_free(&outbound->request);
    free(outbound);
}

/* Each of these two returns whether it has moved anything. */
static bool pass_to_fetcher(struct outbound *o)
{
    if (hearsay_length(o->said) == 0 && !o->guest_ended) {
        ssize_t count = stream_read(o->stream, o->said, WIRE_WINDOW, 0, &o->failure);
        o->guest_ended = count <= 0 && count != -EAGAIN;
        o->failed = o->guest_ended && count < 0;
        if (o->guest_ended)
            shutdown(o->socket, SHUT_WR);
    }
    size_t left = hearsay_length(o->said) - o->said_sent;
    ssize_t sent = left ? send(o->socket, hearsay_bytes(o->said) + o->said_sent, left,
                               MSG_DONTWAIT | MSG_NOSIGNAL)
                        : 0;
    o->said_sent += sent > 0 ? (size_t)sent : 0;
    if (o->said_sent == hearsay_length(o->said)) {
        hearsay_forget(o->said);
        o->said_sent = 0;
    }
    return sent > 0;
}

static bool pass_to_guest(struct outbound *o)
{
    char chunk[16 << 10];
    ssize_t count = -1;
    if (o->request.length == 0 && !o->fetcher_ended) {
        count = recv(o->socket, chunk, sizeof chunk, MSG_DONTWAIT);
        o->fetcher_ended = count == 0 || (count < 0 && errno != EAGAIN);
        buf_add(&o->request, chunk, count > 0 ? (size_t)count : 0);
    }
    stream_feed(o->stream, &o->request);
    return count > 0;
}

void outbound_pump(struct outbound *o, int other_fd, int timeout_ms)
{
    bool to_fetcher = pass_to_fetcher(o), to_guest = pass_to_guest(o);
    short events =
        (short)((o->request.length ? 0 : POLLIN) | (hearsay_length(o->said) ? POLLOUT : 0));
    struct pollfd watched[] = {{.fd = o->fetcher_ended ? -1 : o->socket, .events = events},
                               {.fd = other_fd, .events = POLLIN}};
    stream_poll(o->stream, watched, COUNT_OF(watched), to_fetcher || to_guest ? 0 : timeout_ms);
}

int outbound_check(const struct outbound *outbound, struct err *e)
{
    if (!outbound->failed)
        return 0;
    *e = outbound->failure;
    return err_code(e);
}
