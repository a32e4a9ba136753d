#include "proxy/peer.h"

#include <curl/curl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "service/service.h"

#if !CURL_AT_LEAST_VERSION(7, 85, 0)
#error "Firsthand needs libcurl 7.85 or newer"
#endif

enum { CONNECT_TIMEOUT_S = 3, TUNNEL_BUFFER_BYTES = 16384 };

#define LEASE_CHECK_MS (2 * SECOND_MS)

struct peer {
    struct service *service;
    char node[ID_SIZE];
    const struct request *request;
    int64_t next_lease_check;

    CURL *curl;
    curl_socket_t socket;
    bool uses_tls;
    struct response_reader response;
};

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static ssize_t count_or_failure(CURLcode outcome, size_t count)
{
    return outcome == CURLE_OK ? (ssize_t)count : outcome == CURLE_AGAIN ? -EAGAIN : -ECONNRESET;
}

static ssize_t receive(void *curl, void *out, size_t size)
{
    size_t count = 0;
    CURLcode outcome = curl_easy_recv(curl, out, size, &count);
    return count_or_failure(outcome, count);
}

int peer_connect(struct service *service, const struct destination *destination, struct peer **out,
                 struct err *e)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libcurl);
    AUTO(peer_close_drop) struct peer *peer = calloc(1, sizeof *peer);
    if (!peer || !(peer->curl = curl_easy_init()))
        return err_no_memory(e);
    peer->service = service;
    peer->uses_tls = text_after(destination->address, "https://") != NULL;
    peer->response.receive = receive;
    peer->response.state = peer->curl;
    TEXT_COPY(peer->node, destination->node);
    peer->next_lease_check = clock_steady_ms() + LEASE_CHECK_MS;

    CURL *curl = peer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, destination->address);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    CURLcode outcome = curl_easy_perform(curl);
    if (outcome == CURLE_OK)
        outcome = curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &peer->socket);
    if (outcome != CURLE_OK)
        return err_set(e, -EHOSTUNREACH, "reaching the host at %s: %s", destination->address,
                       curl_easy_strerror(outcome));
    *out = TAKE(peer);
    return 0;
}

void peer_close(struct peer *peer)
{
    curl_easy_cleanup(peer->curl);
    http_head_free(&peer->response.head);
    free(peer);
}

static bool is_lost(struct peer *peer)
{
    struct node_row node = {0};
    struct err ignored;
    if (clock_steady_ms() < peer->next_lease_check)
        return false;
    peer->next_lease_check = clock_steady_ms() + LEASE_CHECK_MS;
    return row_get(peer->service->db, &node_table, peer->node, &node, &ignored) >= 0 &&
           (node.gone || !*node.id);
}

void peer_wait_for(struct peer *peer, const struct request *request)
{
    peer->request = request;
}

static bool is_worth_waiting(struct peer *peer)
{
    return !(peer->request && request_is_abandoned(peer->request)) && !is_lost(peer);
}

static ssize_t try_send(struct peer *peer, const void *bytes, size_t length)
{
    size_t count = 0;
    CURLcode outcome = curl_easy_send(peer->curl, bytes, length, &count);
    return count_or_failure(outcome, count);
}

static bool is_ready_within_a_second(const struct peer *peer, short events)
{
    return io_wait(peer->socket, events, clock_steady_ms() + SECOND_MS) == 0;
}

int peer_send(struct peer *peer, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = try_send(peer, (const char *)bytes + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (count != -EAGAIN)
            return (int)count;
        else if (!is_ready_within_a_second(peer, POLLOUT) && !is_worth_waiting(peer))
            return -ETIMEDOUT;
    }
    return 0;
}

const struct response_reader *peer_read_head(struct peer *peer)
{
    int result;
    do {
        result = response_read_head(&peer->response);
    } while (result == -EAGAIN &&
             (is_ready_within_a_second(peer, POLLIN) || is_worth_waiting(peer)));
    return result < 0 ? NULL : &peer->response;
}

ssize_t peer_read_body(struct peer *peer, void *out, size_t size)
{
    ssize_t count;
    do {
        count = response_read_body(&peer->response, out, size);
    } while (count == -EAGAIN && is_ready_within_a_second(peer, POLLIN));
    return count == -EAGAIN && is_lost(peer) ? -EHOSTDOWN : count;
}

/* One direction of a tunnel. Both move at once, so that neither side can block the other. */
struct tunnel_flow {
    char bytes[TUNNEL_BUFFER_BYTES];
    size_t at, length;
    bool ended;
};

/* These two take the outcome of a call that does not block, and return false at the end. */
static bool note_received(struct tunnel_flow *flow, ssize_t count)
{
    flow->at = 0;
    flow->length = count > 0 ? (size_t)count : 0;
    return count > 0 || count == -EAGAIN;
}

static bool note_sent(struct tunnel_flow *flow, ssize_t count)
{
    flow->at += count > 0 ? (size_t)count : 0;
    flow->length -= count > 0 ? (size_t)count : 0;
    return count >= 0 || count == -EAGAIN;
}

static ssize_t or_errno(ssize_t count)
{
    return count < 0 ? -errno : count;
}

static bool move_up(struct peer *peer, int client, struct tunnel_flow *up)
{
    if (!up->length &&
        !note_received(up, or_errno(recv(client, up->bytes, sizeof up->bytes, MSG_DONTWAIT))))
        return false;
    return !up->length || note_sent(up, try_send(peer, up->bytes + up->at, up->length));
}

/* Returns false if the tunnel is over. */
static bool move_up_or_end(struct peer *peer, int client, struct tunnel_flow *up,
                           enum tunnel_end end)
{
    if (up->ended || move_up(peer, client, up))
        return true;
    up->ended = true;
    up->length = 0;
    if (!peer->uses_tls) /* under TLS, a half-close would make the other host stop sending too */
        shutdown(peer->socket, SHUT_WR);
    return end == TUNNEL_ENDS_WITH_PEER;
}

static bool move_down(struct peer *peer, int client, struct tunnel_flow *down, bool *drained)
{
    *drained = false;
    if (!down->length) {
        if (!note_received(down,
                           response_read_raw(&peer->response, down->bytes, sizeof down->bytes)))
            return false;
        *drained = !down->length;
    }
    return *drained || note_sent(down, or_errno(send(client, down->bytes + down->at, down->length,
                                                     MSG_DONTWAIT | MSG_NOSIGNAL)));
}

static struct pollfd watch(int socket, const struct tunnel_flow *from_it,
                           const struct tunnel_flow *to_it)
{
    return (struct pollfd){.fd = socket,
                           .events = (short)((from_it->length || from_it->ended ? 0 : POLLIN) |
                                             (to_it->length ? POLLOUT : 0))};
}

void peer_tunnel(struct peer *peer, int client, const void *early, size_t early_length, int stop_fd,
                 enum tunnel_end end)
{
    struct tunnel_flow up = {0}, down = {0};
    bool drained;
    if (peer_send(peer, early, early_length) < 0)
        return;
    while (move_down(peer, client, &down, &drained) && move_up_or_end(peer, client, &up, end)) {
        struct pollfd watched[] = {watch(client, &up, &down),
                                   watch(peer->socket, &down, &up),
                                   {.fd = stop_fd, .events = POLLIN}};
        /* A hang-up that we are not ready to read would otherwise end every wait at once. */
        if (!watched[1].events)
            watched[1].fd = -1;
        /* TLS may hold bytes that polling its socket does not show. */
        int timeout = drained || down.length ? (int)SECOND_MS : 0;
        if ((poll(watched, COUNT_OF(watched), timeout) == 0 && timeout && is_lost(peer)) ||
            watched[2].revents ||
            (watched[0].revents & (POLLHUP | POLLERR) && (up.length || up.ended)))
            return;
    }
}
