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

enum { CONNECT_TIMEOUT_S = 3 };

#define LEASE_CHECK_MS (2 * SECOND_MS)

struct peer {
    struct service *service;
    char node[ID_SIZE];
    const struct request *request;
    int64_t next_lease_check;

    CURL *curl;
    curl_socket_t socket;
    bool uses_tls;
    struct peer_answer answer;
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
    peer->answer.receive = receive;
    peer->answer.state = peer->curl;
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
    free(peer);
}

bool peer_is_lost(struct peer *peer)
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
    return !(peer->request && request_is_abandoned(peer->request)) && !peer_is_lost(peer);
}

int peer_socket(const struct peer *peer)
{
    return peer->socket;
}

ssize_t peer_try_send(struct peer *peer, const void *bytes, size_t length)
{
    size_t count = 0;
    CURLcode outcome = curl_easy_send(peer->curl, bytes, length, &count);
    return count_or_failure(outcome, count);
}

void peer_end_sending(struct peer *peer)
{
    if (!peer->uses_tls)
        shutdown(peer->socket, SHUT_WR);
}

ssize_t peer_try_receive(struct peer *peer, void *out, size_t size)
{
    return peer_answer_read_raw(&peer->answer, out, size);
}

static bool is_ready_within_a_second(const struct peer *peer, short events)
{
    return io_wait(peer->socket, events, clock_steady_ms() + SECOND_MS) == 0;
}

int peer_send(struct peer *peer, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = peer_try_send(peer, (const char *)bytes + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (count != -EAGAIN)
            return (int)count;
        else if (!is_ready_within_a_second(peer, POLLOUT) && !is_worth_waiting(peer))
            return -ETIMEDOUT;
    }
    return 0;
}

const struct peer_head *peer_read_head(struct peer *peer)
{
    int result;
    do {
        result = peer_answer_read_head(&peer->answer);
    } while (result == -EAGAIN &&
             (is_ready_within_a_second(peer, POLLIN) || is_worth_waiting(peer)));
    return result < 0 ? NULL : &peer->answer.head;
}

ssize_t peer_read_body(struct peer *peer, void *out, size_t size)
{
    ssize_t count;
    do {
        count = peer_answer_read_body(&peer->answer, out, size);
    } while (count == -EAGAIN && is_ready_within_a_second(peer, POLLIN));
    return count == -EAGAIN && peer_is_lost(peer) ? -EHOSTDOWN : count;
}
