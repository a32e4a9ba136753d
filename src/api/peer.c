#include "api/peer.h"

#include <ctype.h>
#include <curl/curl.h>
#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/service.h"

#if !CURL_AT_LEAST_VERSION(7, 85, 0)
#error "Firsthand needs libcurl 7.85 or newer"
#endif

enum { CONNECT_TIMEOUT_S = 3, HEAD_LIMIT = 16384 };

#define LEASE_CHECK_MS (2 * SECOND_MS)

struct peer {
    struct service *service;
    char node[ID_SIZE];
    const struct request *request;
    int64_t next_lease_check;

    CURL *curl;
    curl_socket_t socket;
    char unread[HEAD_LIMIT + 1]; /* received but not yet passed on; ends in a NUL */
    size_t unread_length;

    char head_text[HEAD_LIMIT + 1];
    struct peer_head head;
    bool chunked, ended;
    uint64_t left; /* of the body, or of this chunk */
};

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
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

static ssize_t count_or_failure(CURLcode outcome, size_t count)
{
    return outcome == CURLE_OK ? (ssize_t)count : outcome == CURLE_AGAIN ? -EAGAIN : -ECONNRESET;
}

ssize_t peer_try_send(struct peer *peer, const void *bytes, size_t length)
{
    size_t count = 0;
    CURLcode outcome = curl_easy_send(peer->curl, bytes, length, &count);
    return count_or_failure(outcome, count);
}

static ssize_t receive(struct peer *peer, void *out, size_t size)
{
    size_t count = 0;
    CURLcode outcome = curl_easy_recv(peer->curl, out, size, &count);
    return count_or_failure(outcome, count);
}

static size_t take_unread(struct peer *peer, void *out, size_t size)
{
    size_t count = MIN(size, peer->unread_length);
    if (out)
        memcpy(out, peer->unread, count);
    peer->unread_length -= count;
    memmove(peer->unread, peer->unread + count, peer->unread_length + 1);
    return count;
}

ssize_t peer_try_receive(struct peer *peer, void *out, size_t size)
{
    return peer->unread_length ? (ssize_t)take_unread(peer, out, size) : receive(peer, out, size);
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

/* Receives until `end` follows the first `skip` unread bytes. Returns the length through it. */
static ssize_t buffer_through(struct peer *peer, size_t skip, const char *end)
{
    for (;;) {
        const char *found = peer->unread_length > skip ? strstr(peer->unread + skip, end) : NULL;
        if (found)
            return found + strlen(end) - peer->unread;
        if (peer->unread_length == HEAD_LIMIT)
            return -EPROTO;
        ssize_t count =
            receive(peer, peer->unread + peer->unread_length, HEAD_LIMIT - peer->unread_length);
        if (count <= 0)
            return count == 0 ? -ECONNRESET : count;
        peer->unread_length += (size_t)count;
        peer->unread[peer->unread_length] = '\0';
    }
}

static bool parse_header(struct peer *peer, char *line)
{
    struct peer_head *head = &peer->head;
    const char *name = strsep(&line, ":");
    if (!line || head->header_count == PEER_MAX_HEADERS)
        return false;
    const char *value = line + strspn(line, " ");
    head->headers[head->header_count].name = name;
    head->headers[head->header_count++].value = value;
    peer->chunked |= strcasecmp(name, "Transfer-Encoding") == 0;
    return strcasecmp(name, "Content-Length") != 0 || text_to_u64(value, &head->length);
}

static bool parse_head(struct peer *peer)
{
    char *rest = NULL, *line = strtok_r(peer->head_text, "\r\n", &rest);
    const char *digits = line ? text_after(line, "HTTP/1.1 ") : NULL;
    unsigned long status = digits ? strtoul(digits, NULL, 10) : 0;
    peer->head.length = UINT64_MAX;
    while (digits && (line = strtok_r(NULL, "\r\n", &rest))) {
        if (!parse_header(peer, line))
            return false;
    }
    if (status != 101 && (status < 200 || status > 599))
        return false;
    peer->head.status = (unsigned)status;
    peer->left = peer->chunked ? 0 : peer->head.length;
    return true;
}

const struct peer_head *peer_read_head(struct peer *peer)
{
    while (!peer->head.status) {
        ssize_t length = buffer_through(peer, 0, "\r\n\r\n");
        if (length == -EAGAIN && (is_ready_within_a_second(peer, POLLIN) || is_worth_waiting(peer)))
            continue;
        if (length < 0 || !take_unread(peer, peer->head_text, (size_t)length) || !parse_head(peer))
            return NULL;
    }
    return &peer->head;
}

/* The line that gives a chunk's size, and before it the line end that closes the previous chunk. */
static ssize_t start_chunk(struct peer *peer)
{
    ssize_t length = buffer_through(peer, 1, "\r\n");
    if (length < 0)
        return length;
    const char *digits = peer->unread + strspn(peer->unread, "\r\n");
    if (!isxdigit((unsigned char)*digits))
        return -EPROTO;
    peer->left = strtoull(digits, NULL, 16);
    peer->ended = peer->left == 0;
    take_unread(peer, NULL, (size_t)length);
    return 0;
}

static ssize_t try_body(struct peer *peer, void *out, size_t size)
{
    ssize_t count = peer->chunked && !peer->left && !peer->ended ? start_chunk(peer) : 0;
    if (count < 0 || peer->left == 0)
        return count;
    count = peer_try_receive(peer, out, MIN(size, peer->left));
    if (count > 0)
        peer->left -= (uint64_t)count;
    return count == 0 ? -ECONNRESET : count;
}

ssize_t peer_read_body(struct peer *peer, void *out, size_t size)
{
    ssize_t count;
    do {
        count = try_body(peer, out, size);
    } while (count == -EAGAIN && is_ready_within_a_second(peer, POLLIN));
    return count == -EAGAIN && peer_is_lost(peer) ? -EHOSTDOWN : count;
}
