#include "proxy/preview_connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/preview_head.h"
#include "guest/preview_response.h"
#include "guest/share.h"
#include "guest/stream.h"
#include "proxy/preview_forward.h"
#include "sandbox/access.h"
#include "sandbox/routes.h"

enum {
    HEAD_TIMEOUT_MS = 30 * SECOND_MS,
    CONNECT_TIMEOUT_MS = 10 * SECOND_MS,
    ANSWER_TIMEOUT_MS = 5 * MINUTE_MS,
    IDLE_TIMEOUT_MS = HOUR_MS,
    LINGER_MS = 2 * SECOND_MS,
};

static struct share_pool visits = SHARE_POOL(MAX_VISITS);

struct visit {
    int socket, stop_fd, event_fd;
    _Atomic enum visit_standing *standing;
    struct share *share;
    struct live_session *session;
    struct stream *tunnel;
    struct hearsay *said;
    struct preview_request request;
    struct buf from_visitor, to_guest;
    struct preview_response *response;
    bool visitor_done, guest_done;
    int64_t give_up_at;
};

static void visit_end(struct visit *visit)
{
    stream_close_drop(&visit->tunnel);
    session_release_drop(&visit->session);
    share_give_back_drop(&visit->share);
    hearsay_free(visit->said);
    buf_free(&visit->from_visitor);
    buf_free(&visit->to_guest);
    if (visit->response)
        preview_response_free(visit->response);
}

/* False if the visit should end. */
static bool await_events(struct visit *visit, short events, int timeout)
{
    struct pollfd watched[] = {{.fd = visit->socket, .events = events},
                               {.fd = visit->stop_fd, .events = POLLIN},
                               {.fd = visit->event_fd, .events = POLLIN}};
    poll(watched, COUNT_OF(watched), timeout);
    if (watched[2].revents)
        stream_clear_event(visit->tunnel);
    return !(watched[0].revents & (POLLHUP | POLLERR)) && !watched[1].revents &&
           clock_steady_ms() < visit->give_up_at;
}

static bool receive(struct visit *visit)
{
    char chunk[WIRE_MAX_DATA];
    ssize_t count = recv(visit->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    visit->visitor_done = count == 0 || (count < 0 && errno != EAGAIN);
    buf_add(&visit->from_visitor, chunk, count > 0 ? (size_t)count : 0);
    return count > 0;
}

static int read_request(struct visit *visit, struct err *e)
{
    struct buf *bytes = &visit->from_visitor;
    while (!visit->visitor_done && await_events(visit, POLLIN, SECOND_MS)) {
        size_t seen = bytes->length;
        if (!receive(visit) || !preview_head_may_end(bytes, seen))
            continue;
        ssize_t size = preview_rewrite_request(buf_text(bytes), bytes->length, &visit->request,
                                               &visit->to_guest);
        if (size < 0)
            break;
        if (size > 0) {
            buf_consume(bytes, (size_t)size);
            return 0;
        }
    }
    return err_refuse(e, -EBADMSG, "bad_request", "the request is malformed");
}

static int find_target(struct visit *visit, struct service *service, const char *domain,
                       struct route_target *out, struct err *e)
{
    char *rest = visit->request.host;
    const char *subdomain = strsep(&rest, ".");
    if (!rest || (domain && strcasecmp(rest, domain) != 0) || !name_is_valid(subdomain))
        return err_not_found(e, "no sandbox is at this address");
    return route_find(service, subdomain, out, e);
}

static int admit(struct visit *visit, const char *project, struct err *e)
{
    enum visit_standing waiting = VISIT_WAITING;
    visit->share = share_take(&visits, project);
    if (!visit->share || !atomic_compare_exchange_strong(visit->standing, &waiting, VISIT_ADMITTED))
        return err_refuse(e, -EDQUOT, "no_capacity", "the project has its share of visitors");
    return 0;
}

/* Returns 1 if another host has served the visit. */
static int visit_elsewhere(struct visit *visit, struct service *service,
                           const struct route_target *target, struct err *e)
{
    AUTO_BUF struct buf received = {0};
    buf_add(&received, visit->to_guest.bytes, visit->to_guest.length);
    buf_add(&received, visit->from_visitor.bytes, visit->from_visitor.length);
    return preview_forward(service, target, &received, visit->socket, visit->stop_fd, e);
}

static int open_tunnel(struct visit *visit, struct service *service,
                       const struct route_target *target, struct err *e)
{
    if (session_hold(service, target->project, target->session, &visit->session, e) < 0)
        return err_code(e);
    struct task_spec task = {.kind = OPEN_TUNNEL,
                             .flags = OPEN_WITH_INPUT | OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                             .port = target->port,
                             .start_by = clock_steady_ms() + CONNECT_TIMEOUT_MS};
    if (stream_open(session_guest(visit->session), &task, &visit->tunnel, e) < 0)
        return err_code(e);
    visit->event_fd = stream_event_fd(visit->tunnel, e);
    return visit->event_fd < 0 ? err_code(e) : 0;
}

/* Whatever follows the one request waits, and is never read if no WebSocket begins. */
static bool pass_request(struct visit *visit)
{
    uint64_t *left = &visit->request.body_length;
    struct buf *bytes = &visit->from_visitor;
    stream_feed(visit->tunnel, &visit->to_guest);
    if (visit->to_guest.length)
        return false;
    bool heard = !bytes->length && !visit->visitor_done && receive(visit);
    size_t length = bytes->length < *left ? bytes->length : *left;
    buf_add(&visit->to_guest, bytes->bytes, length);
    buf_consume(bytes, length);
    if (*left != BODY_UNTIL_CLOSE)
        *left -= length;
    if (visit->visitor_done)
        stream_end_input(visit->tunnel);
    return heard || length > 0;
}

/* Returns 1 if there was something to pass. */
static int pass_response(struct visit *visit, struct err *e)
{
    if (preview_response_has_unsent(visit->response) || visit->guest_done)
        return 0;
    ssize_t count = stream_read(visit->tunnel, visit->said, WIRE_MAX_DATA, 0, e);
    if (count < 0)
        return count == -EAGAIN ? 0 : (int)count;
    visit->guest_done = count == 0;
    if (preview_response_add(visit->response, visit->said, visit->request.wants_websocket, e) < 0)
        return err_code(e);
    if (preview_response_is_websocket(visit->response))
        visit->request.body_length = BODY_UNTIL_CLOSE;
    return 1;
}

static int relay(struct visit *visit, struct err *e)
{
    struct guest *guest = session_guest(visit->session);
    struct preview_response *response = visit->response;
    for (bool moved = true; !visit->guest_done || preview_response_has_unsent(response);) {
        int64_t timeout =
            preview_response_has_begun(response) ? IDLE_TIMEOUT_MS : ANSWER_TIMEOUT_MS;
        if (moved)
            visit->give_up_at = clock_steady_ms() + timeout;
        bool reads = !visit->visitor_done && !visit->from_visitor.length && !visit->to_guest.length;
        bool writes = preview_response_has_unsent(response);
        short events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
        if (!await_events(visit, events, moved ? 0 : SECOND_MS) || guest_is_gone(guest))
            return err_refuse(e, -ETIMEDOUT, "timeout", "the port did not answer");
        int passed = pass_response(visit, e);
        if (passed < 0 || buf_check(&visit->to_guest, e) < 0)
            return err_code(e);
        moved = pass_request(visit);
        moved |= preview_response_send(response) || passed;
    }
    return 0;
}

/* Visitors are strangers: they learn what kind of thing went wrong, in the host's words. */
static void queue_refusal(struct visit *visit, const struct err *e)
{
    static const struct refusal {
        int code;
        const char *status, *text;
    } refusals[] = {
        {-EBADMSG, "400 Bad Request", "The request is malformed, or its head is over 64 KiB."},
        {-ENOENT, "404 Not Found", "No sandbox is at this address."},
        {-ESTALE, "410 Gone", "The sandbox is stopped."},
        {-EBUSY, "503 Service Unavailable", "The sandbox is stopping."},
        {-EMFILE, "503 Service Unavailable", "The sandbox has too many connections."},
        {-EDQUOT, "503 Service Unavailable", "The sandbox's project has too many connections."},
        {-ETIMEDOUT, "504 Gateway Timeout", "The port did not answer."},
        {0, "502 Bad Gateway", "Nothing in the sandbox answers in HTTP on this port."},
    };
    const struct refusal *refusal = refusals;
    while (refusal->code && (refusal->code != e->code || !e->reason))
        refusal++;
    if (!e->reason)
        log_error("serving an exposed port: %s", e->text);
    preview_response_refuse(visit->response, refusal->status, refusal->text);
}

/* Closing with input unread would reset the connection, and could lose the response's end. */
static void linger(struct visit *visit)
{
    visit->event_fd = -1;
    visit->give_up_at = clock_steady_ms() + LINGER_MS;
    while (preview_response_has_unsent(visit->response) && await_events(visit, POLLOUT, SECOND_MS))
        preview_response_send(visit->response);
    shutdown(visit->socket, SHUT_WR);
    while (!visit->visitor_done && await_events(visit, POLLIN, SECOND_MS)) {
        buf_truncate(&visit->from_visitor, 0);
        receive(visit);
    }
}

static int serve(struct visit *visit, struct service *service, const char *domain, struct err *e)
{
    struct route_target target;
    if (read_request(visit, e) < 0 || find_target(visit, service, domain, &target, e) < 0 ||
        admit(visit, target.project, e) < 0)
        return err_code(e);
    int served = domain ? visit_elsewhere(visit, service, &target, e) : 0;
    if (served != 0)
        return served;
    return open_tunnel(visit, service, &target, e) < 0 ? err_code(e) : relay(visit, e);
}

void preview_visit_evictably(struct service *service, const char *domain, int socket, int stop_fd,
                             _Atomic enum visit_standing *standing)
{
    struct err e;
    AUTO(visit_end)
    struct visit visit = {.socket = socket,
                          .stop_fd = stop_fd,
                          .event_fd = -1,
                          .standing = standing,
                          .said = hearsay_new(),
                          .response = preview_response_new(socket),
                          .give_up_at = clock_steady_ms() + HEAD_TIMEOUT_MS};
    if (!visit.said || !visit.response)
        return;
    if (serve(&visit, service, domain, &e) < 0 && !preview_response_has_begun(visit.response))
        queue_refusal(&visit, &e);
    linger(&visit);
}

void preview_visit(struct service *service, const char *domain, int socket, int stop_fd)
{
    _Atomic enum visit_standing standing = VISIT_WAITING;
    preview_visit_evictably(service, domain, socket, stop_fd, &standing);
}
