#include "agent/link.h"

#include <sys/param.h>

static size_t sendable(const struct host_link *link)
{
    return link->fd < 0 ? 0 : link->is_quiet ? link->last_words : link->outgoing.length;
}

struct pollfd link_watch(const struct host_link *link)
{
    return (struct pollfd){.fd = link->fd, .events = sendable(link) ? POLLIN | POLLOUT : POLLIN};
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

/* Returns how many bytes it has used. A frame that is torn stays until a marker follows it. */
static size_t handle_frames(struct host_link *link, size_t length, request_handler *handle,
                            void *context)
{
    struct reader r = rd_over(link->incoming.bytes, length);
    for (;;) {
        size_t unhandled = r.left;
        struct link_request request = {.stream = rd_u32(&r)};
        request.type = rd_u8(&r);
        uint32_t size = rd_u32(&r);
        request.payload = rd_over(rd_bytes(&r, size), size);
        if (rd_u8(&r) != 0 || r.failed)
            return length - unhandled;
        link->is_quiet = false;
        if (request.type == WIRE_REQUEST_MARKER)
            rd_copy(&request.payload, link->marker, sizeof link->marker);
        else
            handle(context, &request);
    }
}

static const char *find_marker(const struct host_link *link)
{
    const struct buf *incoming = &link->incoming;
    return *link->marker
               ? memmem(incoming->bytes + link->searched, incoming->length - link->searched,
                        link->marker, sizeof link->marker)
               : NULL;
}

int link_receive(struct host_link *link, request_handler *handle, void *context, struct err *e)
{
    struct buf *incoming = &link->incoming;
    if (read_more(link, e) < 0)
        return err_code(e);
    for (const char *marker; (marker = find_marker(link)); link->searched = 0) {
        size_t before = (size_t)(marker - incoming->bytes);
        handle_frames(link, before, handle, context);
        buf_consume(incoming, before + sizeof link->marker);
    }
    buf_consume(incoming, handle_frames(link, incoming->length, handle, context));
    link->searched = incoming->length - MIN(incoming->length, sizeof link->marker);
    return 0;
}

void link_begin_anew(struct host_link *link, const void *greeting)
{
    buf_truncate(&link->outgoing, 0);
    buf_add(&link->outgoing, greeting, WIRE_MARKER_SIZE);
}

void link_fall_quiet(struct host_link *link)
{
    link->is_quiet = true;
    link->last_words = link->outgoing.length;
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
    size_t sent = 0, length = sendable(link);
    while (sent < length) {
        ssize_t count = write(link->fd, queue->bytes + sent, length - sent);
        if (count < 0 && errno != EAGAIN)
            return err_sys(e, "writing to the host");
        if (count <= 0)
            break;
        sent += (size_t)count;
    }
    buf_consume(queue, sent);
    link->last_words = length - sent;
    return 0;
}

bool link_is_congested(const struct host_link *link)
{
    return link->outgoing.length >= WIRE_MAX_DATA;
}
