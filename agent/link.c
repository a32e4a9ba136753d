#include "agent/link.h"

struct pollfd link_watch(const struct host_link *link)
{
    return (struct pollfd){.fd = link->fd,
                           .events = link->outgoing.length ? POLLIN | POLLOUT : POLLIN};
}

static int read_more(struct host_link *link, struct err *e)
{
    size_t held = link->incoming.length;
    char *room = buf_extend(&link->incoming, WIRE_WINDOW);
    if (!room)
        return err_no_memory(e);
    ssize_t count = read(link->fd, room, WIRE_WINDOW);
    buf_truncate(&link->incoming, held + (count > 0 ? (size_t)count : 0));
    if (count == 0)
        return err_set(e, -EPIPE, "the host closed the channel");
    return count < 0 && errno != EAGAIN ? err_sys(e, "reading from the host") : 0;
}

int link_receive(struct host_link *link, request_handler *handle, void *context, struct err *e)
{
    if (read_more(link, e) < 0)
        return err_code(e);
    struct reader r = rd_over(link->incoming.bytes, link->incoming.length);
    for (;;) {
        size_t unhandled = r.left;
        struct link_request request = {.stream = rd_u32(&r)};
        request.type = rd_u8(&r);
        uint32_t length = rd_u32(&r);
        if (length > WIRE_MAX_REQUEST)
            return err_set(e, -EBADMSG, "the host sent a frame of %u bytes", length);
        request.payload = rd_over(rd_bytes(&r, length), length);
        if (r.failed) {
            buf_consume(&link->incoming, link->incoming.length - unhandled);
            return 0;
        }
        handle(context, &request);
    }
}

void link_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
               size_t length)
{
    buf_add_u32(&link->outgoing, stream);
    buf_add_u8(&link->outgoing, (uint8_t)type);
    buf_add_u32(&link->outgoing, (uint32_t)length);
    buf_add(&link->outgoing, payload, length);
}

void link_send_failure(struct host_link *link, uint32_t stream, enum wire_fault fault,
                       const char *why)
{
    AUTO_BUF struct buf payload = {0};
    buf_add_u32(&payload, fault);
    buf_add(&payload, why, strnlen(why, WIRE_MAX_ERROR_TEXT));
    link_send(link, stream, WIRE_REPLY_FAILED, payload.bytes, payload.length);
}

int link_flush(struct host_link *link, struct err *e)
{
    struct buf *queue = &link->outgoing;
    if (buf_check(queue, e) < 0)
        return err_code(e);
    size_t sent = 0;
    while (sent < queue->length) {
        ssize_t count = write(link->fd, queue->bytes + sent, queue->length - sent);
        if (count < 0 && errno != EAGAIN)
            return err_sys(e, "writing to the host");
        if (count <= 0)
            break;
        sent += (size_t)count;
    }
    buf_consume(queue, sent);
    return 0;
}

bool link_is_congested(const struct host_link *link)
{
    return link->outgoing.length >= WIRE_MAX_DATA;
}
