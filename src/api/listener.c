/* A request's way through the API layer: its route, its caller, its host and its handler. */
#include <string.h>

#include "api/call.h"
#include "base/log.h"
#include "base/text.h"
#include "proxy/forward.h"

static const unsigned routes_of[] = {
    [AUDIENCE_TENANTS] = TENANT_ROUTES | OBJECT_ROUTES | MAY(ACCESS_CONSOLE),
    [AUDIENCE_OPERATOR] = TENANT_ROUTES | OBJECT_ROUTES | OPERATOR_ROUTES,
    [AUDIENCE_ADMIN] =
        MAY(ACCESS_PUBLIC) | MAY(ACCESS_CONSOLE) | MAY(ACCESS_ADMIN) | MAY(ACCESS_MONITOR),
    [AUDIENCE_MONITOR] = MAY(ACCESS_PUBLIC) | MAY(ACCESS_MONITOR),
};

static void note_origin(struct request *request)
{
    const struct api_listener *listener = listener_of(request);
    struct api_call *call = call_of(request);
    const char *host = request_header(request, "Host");
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]";
    bool usable = listener->audience == AUDIENCE_TENANTS && host && *host &&
                  host[strspn(host, allowed)] == '\0';
    bool secure =
        listener->uses_tls || text_equal(request_header(request, "X-Forwarded-Proto"), "https");
    if (!usable || !TEXT_FORMAT(call->origin, "%s://%s", secure ? "https" : "http", host))
        TEXT_COPY(call->origin, listener->origin);
}

static int note_sender(struct request *request, struct err *e)
{
    struct api_call *call = call_of(request);
    struct forwarded facts = {0};
    note_origin(request);
    int from_peer = forward_accept(request_service(request), request, &facts, e);
    call->from_peer = from_peer > 0;
    call->is_operators =
        facts.sender == SENT_BY_OPERATOR || listener_of(request)->audience == AUDIENCE_OPERATOR;
    call->is_peers_admin = facts.sender == SENT_BY_ADMIN;
    if (call->from_peer)
        TEXT_COPY(call->origin, facts.origin);
    return from_peer;
}

/* A public route never takes JSON, so that nobody can make us parse without a token. */
static bool takes_json(const struct route *route)
{
    return !route->ignores_body && route->access != ACCESS_PUBLIC &&
           route->access != ACCESS_CONSOLE &&
           (route->takes_body || text_equal(route->method, "POST") ||
            text_equal(route->method, "PATCH") || text_equal(route->method, "PUT"));
}

/* Hosts reach each other by the tenants' listener, where only their header adds admin routes. */
static unsigned accesses_of(const struct request *request)
{
    const struct api_call *call = call_of(request);
    enum audience audience = listener_of(request)->audience;
    bool is_vouched_for = call->is_operators || call->is_peers_admin;
    return routes_of[audience] |
           (audience == AUDIENCE_TENANTS && is_vouched_for ? MAY(ACCESS_ADMIN) : 0);
}

static int find_route(struct request *request, struct err *e)
{
    const struct api_listener *listener = listener_of(request);
    unsigned accesses = accesses_of(request);
    const struct api *const *taker = listener->apis;
    while (*taker && !((*taker)->takes && ((*taker)->accesses & accesses & ~MAY(ACCESS_PUBLIC)) &&
                       (*taker)->takes(request)))
        taker++;
    return router_match(listener->apis, *taker, request_method(request), request_target(request),
                        accesses, &call_of(request)->match, e);
}

static int admit(struct request *request, struct request_terms *terms, struct err *e)
{
    const struct api_listener *listener = listener_of(request);
    struct api_call *call = call_of(request);
    if (note_sender(request, e) < 0 || find_route(request, e) < 0)
        return err_code(e);
    const struct route *route = call->match.route;
    terms->body = route->streams_body     ? BODY_IS_STREAMED
                  : route->keeps_raw_body ? BODY_IS_KEPT
                  : takes_json(route)     ? BODY_IS_JSON
                                          : BODY_IS_DROPPED;
    terms->body_is_optional = route->body_is_optional;
    if (route->access == ACCESS_CONSOLE)
        return console_check_origin(request, e);
    if (route->access == ACCESS_PUBLIC || listener->audience == AUDIENCE_MONITOR)
        return 0;

    int result = call->match.api->authenticate(request, route->access, e);
    terms->is_accounted = result >= 0 || call->tenant;
    if (call->tenant)
        terms->pools = call->from_peer ? &call->tenant->peer_memory : &call->tenant->memory;
    return result;
}

static enum sender sender_of(const struct request *request)
{
    const struct api_call *call = call_of(request);
    if (call->match.route->access == ACCESS_ADMIN)
        return listener_of(request)->audience == AUDIENCE_OPERATOR ? SENT_BY_OPERATOR
                                                                   : SENT_BY_ADMIN;
    bool has_token = request_header(request, "Authorization");
    return call->is_operators && !has_token ? SENT_BY_OPERATOR : SENT_BY_TENANT;
}

/* Returns 1 if another host replies, and 0 if this one should. */
static int forward_if_elsewhere(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    struct api_call *call = call_of(request);

    struct host_choice choice = {0};
    if (!db_is_shared(service->db) || call->from_peer)
        return 0;
    if (call->match.route->runs_on(request, &choice, e) < 0)
        return err_code(e);
    if (!*choice.destination.node)
        return 0;

    /* Only the other host knows if a request merely waits. One with an activity never does. */
    if (!call->match.route->activity && call->match.route->access != ACCESS_ADMIN)
        request_allow_cutting(request);
    const struct forwarded facts = {.sender = sender_of(request), .origin = call->origin};
    int result = forward_request(service, request, &facts, &choice.destination, e);
    if (result == -EHOSTUNREACH) {
        log_warning("%s", e->text);
        if (choice.may_run_here)
            return 0;
        result =
            err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "this sandbox's host cannot be reached");
    }
    call->forwarded = true;
    return result < 0 ? result : 1;
}

static int handle(struct request *request, struct err *e)
{
    const struct api_call *call = call_of(request);
    if (call->match.api->check && call->match.api->check(request, e) < 0)
        return err_code(e);
    int forwarded = forward_if_elsewhere(request, e);
    if (forwarded != 0)
        return forwarded < 0 ? forwarded : 0;
    /* A project that does not read its replies gets no more of them for now. */
    if (call->tenant && request_memory_reserve(request, MEMORY_REPLIES, 0, e) < 0)
        return err_code(e);
    return call->match.route->handle(request, e);
}

static void reply_error(struct request *request, const struct err *failure)
{
    const struct api_listener *listener = listener_of(request);
    struct api_call *call = call_of(request);
    const struct api *api = call->match.api ? call->match.api : listener->apis[0];
    struct err told = *failure;
    if (!failure->reason)
        log_error("%s", failure->text);
    /* The operator may read the cause here. A tenant gets only the way to it. */
    if (!failure->reason && listener->audience != AUDIENCE_OPERATOR)
        TEXT_FORMAT(told.text, "the server %s; its log has the cause, under request %s",
                    failure->code == -EAGAIN ? "cannot do this just now" : "failed",
                    request_id(request));
    struct api_error error;
    api->describe_error(&told, &error);
    TEXT_COPY(call->error_code, failure->reason ? error.code : "");
    api->reply_error(request, &error);
}

static void finish(struct request *request)
{
    struct api_call *call = call_of(request);
    if (call->tenant)
        tenant_end_request(request_service(request), call->tenant);
    if (call->kept)
        call->release_kept(call->kept);
    project_row_clear(&call->project);
    free(call->match.path.text);
}

int api_listener_start(struct api_listener *listener, struct server_options *options,
                       struct server **out, struct err *e)
{
    static const struct http_application application = {
        sizeof(struct api_call), admit, handle, reply_error, request_note_outcome, finish};

    options->application = &application;
    options->context = listener;
    return server_start(options, out, e);
}
