/* Copies bytes both ways at once, so that neither side can block the other. */
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "proxy/peer.h"

#define TUNNEL_BUFFER_BYTES 16384

/* One direction of an upgraded connection. */
struct flow {
    char bytes[TUNNEL_BUFFER_BYTES];
    size_t at, length;
    bool ended;
};

/* Each takes the outcome of a call that does not block, and says whether the tunnel lives. */
static bool note_received(struct flow *flow, ssize_t count)
{
    flow->at = 0;
    flow->length = count > 0 ? (size_t)count : 0;
    return count > 0 || count == -EAGAIN;
}

static bool note_sent(struct flow *flow, ssize_t count)
{
    flow->at += count > 0 ? (size_t)count : 0;
    flow->length -= count > 0 ? (size_t)count : 0;
    return count >= 0 || count == -EAGAIN;
}

static ssize_t or_errno(ssize_t count)
{
    return count < 0 ? -errno : count;
}

static bool move_up(struct peer *peer, int client, struct flow *up)
{
    if (!up->length &&
        !note_received(up, or_errno(recv(client, up->bytes, sizeof up->bytes, MSG_DONTWAIT))))
        return false;
    return !up->length || note_sent(up, peer_try_send(peer, up->bytes + up->at, up->length));
}

/* Returns whether the tunnel lives. */
static bool move_up_or_end(struct peer *peer, int client, struct flow *up, enum tunnel_end end)
{
    if (up->ended || move_up(peer, client, up))
        return true;
    up->ended = true;
    up->length = 0;
    peer_end_sending(peer);
    return end == TUNNEL_ENDS_WITH_PEER;
}

static bool move_down(struct peer *peer, int client, struct flow *down, bool *drained)
{
    *drained = false;
    if (!down->length) {
        if (!note_received(down, peer_try_receive(peer, down->bytes, sizeof down->bytes)))
            return false;
        *drained = !down->length;
    }
    return *drained || note_sent(down, or_errno(send(client, down->bytes + down->at, down->length,
                                                     MSG_DONTWAIT | MSG_NOSIGNAL)));
}

static struct pollfd watch(int socket, const struct flow *from_it, const struct flow *to_it)
{
    return (struct pollfd){.fd = socket,
                           .events = (short)((from_it->length || from_it->ended ? 0 : POLLIN) |
                                             (to_it->length ? POLLOUT : 0))};
}

void peer_tunnel(struct peer *peer, int client, int stop_fd, enum tunnel_end end)
{
    struct flow up = {0}, down = {0};
    bool drained;
    while (move_down(peer, client, &down, &drained) && move_up_or_end(peer, client, &up, end)) {
        struct pollfd watched[] = {watch(client, &up, &down),
                                   watch(peer_socket(peer), &down, &up),
                                   {.fd = stop_fd, .events = POLLIN}};
        /* A hang-up that we are not ready to read would otherwise end every wait at once. */
        if (!watched[1].events)
            watched[1].fd = -1;
        /* TLS may hold bytes that polling its socket does not show. */
        int timeout = drained || down.length ? (int)SECOND_MS : 0;
        if ((poll(watched, COUNT_OF(watched), timeout) == 0 && timeout && peer_is_lost(peer)) ||
            watched[2].revents ||
            (watched[0].revents & (POLLHUP | POLLERR) && (up.length || up.ended)))
            return;
    }
}
