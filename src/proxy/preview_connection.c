#include "proxy/preview_connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/preview_head.h"
#include "guest/preview_response.h"
#include "guest/share.h"
#include "guest/stream.h"
#include "proxy/error_page.h"
#include "proxy/port_token.h"
#include "proxy/preview_forward.h"
#include "sandbox/access.h"
#include "sandbox/wake.h"
#include "service/service.h"

enum {
    HEAD_TIMEOUT_MS = 30 * SECOND_MS,
    CONNECT_TIMEOUT_MS = 10 * SECOND_MS,
    RESPONSE_TIMEOUT_MS = 5 * MINUTE_MS,
    IDLE_TIMEOUT_MS = HOUR_MS,
    LINGER_MS = 2 * SECOND_MS,
};

static struct share_pool connections = SHARE_POOL(MAX_PORT_CONNECTIONS);

struct port_connection {
    int socket, stop_fd;
    _Atomic enum connection_state *state;
    struct share *share;
    struct live_session *session;
    struct stream *tunnel;
    struct hearsay *said;
    struct preview_request request;
    struct buf from_client, to_guest;
    struct preview_response *response;
    bool client_done, guest_done;
    int64_t give_up_at;
};

static void connection_end(struct port_connection *conn)
{
    stream_close_drop(&conn->tunnel);
    session_release_drop(&conn->session);
    share_give_back_drop(&conn->share);
    hearsay_free(conn->said);
    buf_free(&conn->from_client);
    buf_free(&conn->to_guest);
    if (conn->response)
        preview_response_free(conn->response);
}

/* Returns false if the connection should end. */
static bool await_events(struct port_connection *conn, struct stream *stream, short events,
                         int timeout)
{
    struct pollfd watched[] = {{.fd = conn->socket, .events = events},
                               {.fd = conn->stop_fd, .events = POLLIN}};
    stream_poll(stream, watched, COUNT_OF(watched), timeout);
    return !(watched[0].revents & (POLLHUP | POLLERR)) && !watched[1].revents &&
           clock_steady_ms() < conn->give_up_at;
}

static bool receive(struct port_connection *conn)
{
    char chunk[WIRE_MAX_DATA];
    ssize_t count = recv(conn->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    conn->client_done = count == 0 || (count < 0 && errno != EAGAIN);
    buf_add(&conn->from_client, chunk, count > 0 ? (size_t)count : 0);
    return count > 0;
}

static int read_request(struct port_connection *conn, struct err *e)
{
    struct buf *bytes = &conn->from_client;
    while (!conn->client_done && await_events(conn, NULL, POLLIN, SECOND_MS)) {
        size_t seen = bytes->length;
        if (!receive(conn) || !http_head_may_end(bytes, seen))
            continue;
        ssize_t size = preview_rewrite_request(buf_text(bytes), bytes->length, &conn->request,
                                               &conn->to_guest);
        if (size < 0)
            break;
        if (size > 0) {
            buf_consume(bytes, (size_t)size);
            return 0;
        }
    }
    return err_refuse(e, -EBADMSG, REFUSED_BAD_REQUEST, "the request is malformed");
}

static int find_target(struct port_connection *conn, struct service *service, const char *domain,
                       struct port_target *out, struct err *e)
{
    char host[PREVIEW_MAX_HOST], *rest = host;
    TEXT_COPY(host, conn->request.host);
    const char *subdomain = strsep(&rest, ".");
    if (!rest || (domain && strcasecmp(rest, domain) != 0) || !name_is_valid(subdomain))
        return err_not_found(e, "no sandbox is at this address");
    return port_find(service, subdomain, out, e);
}

static int refuse_as_crowded(struct err *e)
{
    return err_refuse(e, -EDQUOT, REFUSED_TOO_MANY_STREAMS,
                      "the project has its share of connections");
}

int preview_take_share(const char *project, struct share **out, struct err *e)
{
    return (*out = share_take(&connections, project)) ? 0 : refuse_as_crowded(e);
}

static int admit(struct port_connection *conn, const char *project, struct err *e)
{
    enum connection_state waiting = CONNECTION_WAITING;
    if (preview_take_share(project, &conn->share, e) < 0)
        return err_code(e);
    return atomic_compare_exchange_strong(conn->state, &waiting, CONNECTION_ADMITTED)
               ? 0
               : refuse_as_crowded(e);
}

/* Returns 1 if another host has served the connection. */
static int forward_if_remote(struct port_connection *conn, struct service *service,
                             const struct port_target *target, struct err *e)
{
    AUTO_BUF struct buf received = {0};
    buf_add(&received, conn->to_guest.bytes, conn->to_guest.length);
    buf_add(&received, conn->from_client.bytes, conn->from_client.length);
    return preview_forward(service, target, &received, conn->socket, conn->stop_fd, e);
}

static int open_tunnel(struct port_connection *conn, struct service *service,
                       const struct port_target *target, struct err *e)
{
    if (session_hold(service, target->project, target->session, &conn->session, e) < 0)
        return err_code(e);
    struct task_spec task = {.kind = OPEN_TUNNEL,
                             .flags = OPEN_WITH_INPUT | OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                             .port = target->port,
                             .is_polled = true,
                             .start_by = clock_steady_ms() + CONNECT_TIMEOUT_MS};
    return stream_open(session_guest(conn->session), &task, &conn->tunnel, e);
}

/* Bytes that follow the one request are held back, and are passed on only if a WebSocket begins. */
static bool pass_request(struct port_connection *conn)
{
    uint64_t *left = &conn->request.body_length;
    struct buf *bytes = &conn->from_client;
    stream_feed(conn->tunnel, &conn->to_guest);
    if (conn->to_guest.length)
        return false;
    bool received = !bytes->length && !conn->client_done && receive(conn);
    size_t length = bytes->length < *left ? bytes->length : *left;
    buf_add(&conn->to_guest, bytes->bytes, length);
    buf_consume(bytes, length);
    if (*left != HTTP_UNKNOWN_LENGTH)
        *left -= length;
    if (conn->client_done)
        stream_end_input(conn->tunnel);
    return received || length > 0;
}

/* Returns 1 if there was something to pass. */
static int pass_response(struct port_connection *conn, struct err *e)
{
    if (preview_response_has_unsent(conn->response) || conn->guest_done)
        return 0;
    ssize_t count = stream_read(conn->tunnel, conn->said, WIRE_MAX_DATA, 0, e);
    if (count < 0)
        return count == -EAGAIN ? 0 : (int)count;
    conn->guest_done = count == 0;
    if (preview_response_add(conn->response, conn->said, conn->request.wants_websocket, e) < 0)
        return err_code(e);
    if (preview_response_is_websocket(conn->response))
        conn->request.body_length = HTTP_UNKNOWN_LENGTH;
    return 1;
}

static int relay(struct port_connection *conn, struct err *e)
{
    struct guest *guest = session_guest(conn->session);
    struct preview_response *response = conn->response;
    for (bool moved = true; !conn->guest_done || preview_response_has_unsent(response);) {
        int64_t timeout =
            preview_response_has_begun(response) ? IDLE_TIMEOUT_MS : RESPONSE_TIMEOUT_MS;
        if (moved)
            conn->give_up_at = clock_steady_ms() + timeout;
        bool reads = !conn->client_done && !conn->from_client.length && !conn->to_guest.length;
        bool writes = preview_response_has_unsent(response);
        short events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
        if (!await_events(conn, conn->tunnel, events, moved ? 0 : SECOND_MS) ||
            guest_is_gone(guest))
            return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT, "the port did not answer");
        int passed = pass_response(conn, e);
        if (passed < 0 || buf_check(&conn->to_guest, e) < 0)
            return err_code(e);
        moved = pass_request(conn);
        moved |= preview_response_send(response) || passed;
    }
    return 0;
}

/* Closing with input unread would reset the connection, and could lose the response's end. */
static void linger(struct port_connection *conn)
{
    conn->give_up_at = clock_steady_ms() + LINGER_MS;
    while (preview_response_has_unsent(conn->response) &&
           await_events(conn, NULL, POLLOUT, SECOND_MS))
        preview_response_send(conn->response);
    shutdown(conn->socket, SHUT_WR);
    while (!conn->client_done && await_events(conn, NULL, POLLIN, SECOND_MS)) {
        buf_truncate(&conn->from_client, 0);
        receive(conn);
    }
}

static bool pause_for_wake(void *state)
{
    enum { PAUSE_MS = 25 };
    struct port_connection *conn = state;
    conn->give_up_at = INT64_MAX;
    return await_events(conn, NULL, 0, PAUSE_MS);
}

/* Returns 1 if another host has served the connection, having woken the sandbox before we could. */
static int wake(struct port_connection *conn, struct service *service, const char *domain,
                struct port_target *target, struct err *e)
{
    const struct visitor visitor = {conn, pause_for_wake};
    if (wake_for_visit(service, target, &visitor, e) < 0 ||
        find_target(conn, service, domain, target, e) < 0)
        return err_code(e);
    target->wakes = false;
    return forward_if_remote(conn, service, target, e);
}

/* The token comes first, so a stranger takes none of the project's share and wakes nothing. */
static int serve(struct port_connection *conn, struct service *service, const char *domain,
                 struct err *e)
{
    struct port_target target;
    AUTO(port_admission_free) struct port_admission admission = {0};
    bool is_secure = text_equal(service->config.preview_scheme, "https");
    if (read_request(conn, e) < 0 || find_target(conn, service, domain, &target, e) < 0 ||
        (*target.token &&
         port_token_check(&conn->to_guest, target.token, is_secure, &admission, e) < 0))
        return err_code(e);
    if (admission.redirect.length) {
        preview_response_answer(conn->response, "303 See Other", admission.redirect.bytes,
                                "The token is now in a cookie.");
        return 0;
    }
    if (admit(conn, target.project, e) < 0)
        return err_code(e);
    int served = domain ? forward_if_remote(conn, service, &target, e) : 0;
    if (served == 0 && target.wakes && wake_is_needed(service, &target))
        served = wake(conn, service, domain, &target, e);
    if (served != 0)
        return served;
    /* Another host would have checked the token again, so it is taken out only here. */
    if (admission.head.length) {
        buf_free(&conn->to_guest);
        conn->to_guest = admission.head;
        admission.head = (struct buf){0};
    }
    return open_tunnel(conn, service, &target, e) < 0 ? err_code(e) : relay(conn, e);
}

void preview_serve(struct service *service, const char *domain, int socket, int stop_fd,
                   _Atomic enum connection_state *state)
{
    struct err e;
    AUTO(connection_end)
    struct port_connection conn = {.socket = socket,
                                   .stop_fd = stop_fd,
                                   .state = state,
                                   .said = hearsay_new(),
                                   .response = preview_response_new(socket),
                                   .give_up_at = clock_steady_ms() + HEAD_TIMEOUT_MS};
    if (!conn.said || !conn.response)
        return;
    if (serve(&conn, service, domain, &e) < 0 && !preview_response_has_begun(conn.response))
        error_page_queue(conn.response, &e);
    linger(&conn);
}
