#include "net/proxy/exchange.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "net/proxy/dial.h"
#include "net/proxy/response.h"
#include "net/proxy/rewrite.h"
#include "net/proxy/tls.h"

/* The one connection to a server that a guest's connection keeps. */
struct upstream {
    struct link link;
    char host[DOMAIN_SIZE];
    uint16_t port;
    bool is_reused;
};

struct exchange {
    struct link *guest;
    struct upstream *upstream;
    const struct opening *opening;
    struct event_ring *log;

    struct guest_request request;
    struct server_response response;
    struct buf outgoing;
    struct network_event event;
    bool is_forwarded, has_responded, is_logged;
};

static void exchange_free(struct exchange *x)
{
    guest_request_free(&x->request);
    buf_free(&x->outgoing);
}

/* A request that nothing acted on is not logged. A query may hold a credential, and is left out. */
static void note(struct exchange *x, unsigned status)
{
    const char *target = buf_text(&x->request.target);
    if (!x->is_logged)
        return;
    x->event.status = (uint16_t)status;
    x->event.port = x->opening->port;
    TEXT_COPY(x->event.name, x->opening->name);
    TEXT_COPY(x->event.method, x->request.method);
    TEXT_FORMAT(x->event.path, "%.*s", (int)strcspn(target, "?"), target);
    event_ring_add(x->log, &x->event);
    x->is_logged = false;
}

static void log_as(struct exchange *x, enum network_event_kind kind)
{
    x->event.kind = kind;
    x->is_logged = true;
}

/* Returns whether the connection goes on, which it cannot while a body is still on its way. */
static bool answer(struct exchange *x, const json_t *response, bool closes)
{
    AUTO_BUF struct buf text = {0};
    closes |= !x->request.keeps_alive || guest_request_has_body(&x->request);
    rewrite_answer(&x->request, response, closes, &text);
    note(x, (unsigned)json_int(response, "statusCode"));
    link_write(x->guest, text.bytes, text.failed ? 0 : text.length);
    if (closes || text.failed)
        link_linger(x->guest, false);
    return !closes && !text.failed;
}

static void answer_failure(struct exchange *x, int status, const struct err *e)
{
    log_as(x, status == 502 ? EVENT_REQUEST_FAILED : EVENT_REQUEST_REFUSED);
    TEXT_COPY(x->event.reason, e->text);
    AUTO_JSON json_t *body =
        status != 502     ? json_sprintf("firsthand: %s\n", e->text)
        : x->is_forwarded ? json_sprintf("firsthand: the server that requests for %s are "
                                         "forwarded to failed: %s\n",
                                         x->opening->name, e->text)
                          : json_sprintf("firsthand: %s failed: %s\n", x->opening->name, e->text);
    AUTO_JSON json_t *response =
        json_pack("{si ss sO}", "statusCode", status, "contentType", "text/plain", "body", body);
    if (response && !x->has_responded)
        answer(x, response, true);
    else
        note(x, x->response.status);
}

static void refuse(struct exchange *x, const struct err *e)
{
    answer_failure(x,
                   e->code == -EXDEV      ? 421
                   : e->code == -EPERM    ? 405
                   : e->code == -EMSGSIZE ? 431
                                          : 400,
                   e);
}

/*
 * Returns 1 once there is a head, or 0 if the guest has gone. A server that speaks or closes
 * between requests has lost track of them, and is dropped.
 */
static int read_head(struct exchange *x, struct err *e)
{
    struct link *guest = x->guest, *server = &x->upstream->link;
    int64_t deadline = clock_steady_ms() + LINK_SILENCE_MS;
    while (!x->request.has_head) {
        bool changed = link_pump(guest);
        link_pump(server);
        if (server->has_ended || link_unread(server) > 0)
            link_close(server);
        if (link_is_drained(guest) && link_unread(guest) > 0) {
            ssize_t used =
                guest_request_read(&x->request, link_bytes(guest), link_unread(guest), NULL, e);
            if (used < 0)
                return (int)used;
            link_take(guest, (size_t)used);
        } else if ((guest->has_ended && link_is_drained(guest)) ||
                   (!changed && link_wait(guest, server, deadline) < 0)) {
            link_finish(guest, guest->was_cut);
            return 0;
        }
    }
    return guest_request_check_host(&x->request, x->opening->name, x->opening->port, e) < 0
               ? err_code(e)
               : 1;
}

static void add_transform(struct exchange *x, const json_t *rule, struct buf *added)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(rule, "headers"), name, value)
        rewrite_add_header(added, name, json_string_value(value));
    if (rule)
        log_as(x, EVENT_REQUEST_TRANSFORMED);
}

static void add_secrets(struct exchange *x, const json_t *secrets, struct buf *added)
{
    char *names = x->event.secrets;
    size_t i;
    const json_t *secret;
    json_array_foreach (secrets, i, secret) {
        if (!endpoint_list_matches(json_object_get(secret, "domains"), x->opening->name,
                                   x->opening->port))
            continue;
        rewrite_add_header(added, json_text(secret, "header"), json_text(secret, "value"));
        size_t used = strlen(names);
        text_format(names + used, sizeof x->event.secrets - used, "%s%s", used ? "," : "",
                    json_text(secret, "name"));
        log_as(x, EVENT_REQUEST_TRANSFORMED);
    }
}

static struct destination_server add_forwarding(struct exchange *x, const json_t *forward,
                                                struct buf *added)
{
    char port[8];
    TEXT_FORMAT(port, "%u", x->opening->port);
    rewrite_add_header(added, "vercel-forwarded-host", x->opening->name);
    rewrite_add_header(added, "vercel-forwarded-scheme", "https");
    rewrite_add_header(added, "vercel-forwarded-port", port);
    rewrite_add_header(added, "vercel-forwarded-path", buf_text(&x->request.target));
    rewrite_add_header(added, "vercel-sandbox-oidc-token", json_text(forward, "token"));
    x->is_forwarded = true;
    log_as(x, EVENT_REQUEST_FORWARDED);
    return (struct destination_server){json_text(forward, "host"),
                                       (uint16_t)json_int(forward, "port"),
                                       json_text(forward, "path")};
}

static int connect_to(struct upstream *upstream, const struct destination_server *to, struct err *e)
{
    upstream->is_reused = upstream->link.fd >= 0 && upstream->port == to->port &&
                          text_equal(upstream->host, to->host);
    if (upstream->is_reused)
        return 0;
    link_close(&upstream->link);
    TEXT_COPY(upstream->host, to->host);
    upstream->port = to->port;
    if (dial_name(to->host, to->port, &upstream->link, e) < 0)
        return err_code(e);
    return tls_connect(&upstream->link, to->host, e);
}

static int send_head(struct exchange *x, const struct proxy_settings *settings, const json_t *rule,
                     struct err *e)
{
    AUTO_BUF struct buf added = {0};
    struct destination_server to = {x->opening->name, x->opening->port, ""};
    const char *url = json_text(rule, "forwardURL");
    if (url) {
        to = add_forwarding(x, json_object_get(json_object_get(settings->given, "forwards"), url),
                            &added);
    } else {
        add_transform(x, rule, &added);
        add_secrets(x, json_object_get(settings->given, "secrets"), &added);
    }
    rewrite_request(&x->request, &to, &added, &x->outgoing);
    return buf_check(&x->outgoing, e) < 0 ? err_code(e) : connect_to(x->upstream, &to, e);
}

/* Returns whether anything changed. The head goes out together with the start of the body. */
static int pass_request(struct exchange *x, struct err *e)
{
    struct link *guest = x->guest, *server = &x->upstream->link;
    if (x->request.has_ended || !link_is_drained(server) ||
        (link_unread(guest) == 0 && x->outgoing.length == 0))
        return 0;
    ssize_t used =
        guest_request_read(&x->request, link_bytes(guest), link_unread(guest), &x->outgoing, e);
    if (used < 0)
        return (int)used;
    link_take(guest, (size_t)used);
    link_write(server, x->outgoing.bytes, x->outgoing.length);
    buf_truncate(&x->outgoing, 0);
    return 1;
}

/* Returns whether anything changed. */
static int pass_response(struct exchange *x, struct err *e)
{
    struct link *guest = x->guest, *server = &x->upstream->link;
    if (!link_is_drained(guest) || link_unread(server) == 0)
        return 0;
    ssize_t used = server_response_follow(&x->response, link_bytes(server), link_unread(server), e);
    if (used < 0)
        return (int)used;
    if (x->response.status)
        note(x, x->response.status);
    link_write(guest, link_bytes(server), (size_t)used);
    link_take(server, (size_t)used);
    x->has_responded = true;
    return 1;
}

/* A client tries again if a kept connection closes before any answer, and would not on a 502. */
static void end_with_server(struct exchange *x, struct err *e)
{
    if (x->has_responded || x->upstream->is_reused) {
        note(x, x->response.status);
        link_linger(x->guest, x->upstream->link.was_cut);
    } else {
        err_describe(e, -EPIPE, NOT_REFUSED, "it closed the connection without a response");
        answer_failure(x, 502, e);
    }
}

/* Carries both directions at once. Returns whether the response has come to its end. */
static bool relay(struct exchange *x)
{
    struct link *guest = x->guest, *server = &x->upstream->link;
    struct err e;
    server_response_init(&x->response, &x->request);
    while (!x->response.has_ended && !guest->cannot_send) {
        int sent = pass_request(x, &e), received = sent < 0 ? 0 : pass_response(x, &e);
        if (sent < 0 || received < 0) {
            answer_failure(x, sent < 0 ? 400 : 502, &e);
            return false;
        }
        bool changed = link_pump(server);
        if (link_pump(guest) || changed || sent || received)
            continue;
        if (server->has_ended && link_unread(server) == 0) {
            end_with_server(x, &e);
            return false;
        }
        /* The server decides what a guest's hanging up means, as it would without us. */
        if (guest->has_ended && link_unread(guest) == 0 && !server->is_finishing)
            link_finish(server, guest->was_cut);
        else if (link_wait(guest, server, clock_steady_ms() + LINK_SILENCE_MS) < 0)
            break;
    }
    note(x, x->response.status);
    return x->response.has_ended;
}

/* Returns whether the guest's connection goes on. */
static bool finish(struct exchange *x)
{
    struct link *server = &x->upstream->link;
    if (x->response.status == 101) {
        link_join(x->guest, server);
        return false;
    }
    if (!x->request.has_ended || !x->request.keeps_alive || !x->response.keeps_alive) {
        link_close(server);
        link_linger(x->guest, false);
        return false;
    }
    /*
     * A server that leaves a body unread would take it for a request, and the next head, with its
     * secrets, for that request's body.
     */
    if (!link_is_drained(server) || x->request.may_hide_request)
        link_close(server);
    return true;
}

/* Returns whether the request is to be relayed. If it was answered here, this sets `goes_on`. */
static bool decide(struct exchange *x, bool *goes_on)
{
    struct err e;
    AUTO_SETTINGS struct proxy_settings *settings = proxy_settings_hold();
    const struct request_facts facts = {x->request.method, buf_text(&x->request.path),
                                        &x->request.query, &x->request.headers};
    if (proxy_settings_judge(settings, x->opening) != VERDICT_INTERCEPT)
        return false;
    const json_t *rule = proxy_settings_find_rule(settings, x->opening->name, &facts);
    if (json_object_get(rule, "response")) {
        log_as(x, EVENT_REQUEST_ANSWERED);
        *goes_on = answer(x, json_object_get(rule, "response"), false);
        return false;
    }
    if (send_head(x, settings, rule, &e) == 0)
        return true;
    answer_failure(x, 502, &e);
    return false;
}

/* Returns whether the guest's connection goes on. */
static bool exchange_one(struct exchange *x)
{
    struct err e;
    bool goes_on = false;
    guest_request_init(&x->request);
    int result = read_head(x, &e);
    if (result < 0)
        refuse(x, &e);
    if (result > 0 && decide(x, &goes_on))
        return relay(x) && finish(x);
    return goes_on;
}

void exchange_requests(struct link *guest, const struct opening *opening, struct event_ring *log)
{
    struct upstream upstream = {.link = NO_LINK};
    for (bool goes_on = true; goes_on;) {
        AUTO(exchange_free)
        struct exchange x = {.guest = guest, .upstream = &upstream, .opening = opening, .log = log};
        goes_on = exchange_one(&x);
    }
    link_close(&upstream.link);
}
