/* What an answered request leaves behind: metrics, a line in the log, and an activity entry. */
#include <inttypes.h>
#include <string.h>

#include "api/exchange.h"
#include "api/request_meters.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "project/activity.h"

/* No quota covers a request that was not admitted, so a loop of them must not fill the log. */
enum { UNADMITTED_LINES_A_MINUTE = 600 };

static bool may_log_unadmitted(struct server *server)
{
    int64_t now = clock_steady_ms();
    LOCKED(&server->lock);
    if (now >= server->log_minute_ends_at) {
        server->log_minute_ends_at = now + MINUTE_MS;
        server->unadmitted_answers = 0;
    }
    if (++server->unadmitted_answers == UNADMITTED_LINES_A_MINUTE + 1)
        log_warning("over %d requests were not admitted; no more are logged for up to a minute",
                    UNADMITTED_LINES_A_MINUTE);
    return server->unadmitted_answers <= UNADMITTED_LINES_A_MINUTE;
}

static void log_answer(const struct request *request)
{
    char path[256], status[8], duration[24];
    /* Not the query, which may hold a token. */
    TEXT_FORMAT(path, "%.*s", (int)strcspn(request->target, "?"), request->target);
    TEXT_FORMAT(status, "%u", request->status);
    TEXT_FORMAT(duration, "%" PRId64, clock_steady_ms() - request->started_at);
    log_fields("info", "answered",
               (const char *const[]){
                   "method", request->method, "path", path, "status", status, "ms", duration,
                   "project", request->project.id, "actor", request->actor, "error",
                   request->failed && request->failure.reason ? request->failure.reason : "",
                   NULL});
}

static void note_activity(const struct request *request)
{
    const struct route *route = request->match.route;
    bool was_refused = request->failed && !*request->object;
    if (!route || !route->activity || !request->tenant || was_refused || request->forwarded)
        return;
    const char *object = *request->object ? request->object : NULL;
    const char *const params[] = {"name", "snapshot", "session"};
    for (size_t i = 0; i < COUNT_OF(params) && !object; i++)
        object = request_param(request, params[i]);
    activity_note(request->server->service, request->project.id, request->actor, route->activity,
                  object ? object : "");
}

/*
 * The status alone does not say. A tenant can cause a 504 with input that its command does not
 * take, and a 503 by racing itself on two hosts. What another host answered is counted there.
 */
static bool is_host_fault(const struct request *request)
{
    bool peer_is_silent = request->forwarded && request->status == MHD_HTTP_SERVICE_UNAVAILABLE;
    return request->failed && (!request->failure.reason || peer_is_silent);
}

void request_note_outcome(const struct request *request)
{
    const struct route *route = request->match.route;
    bool polled = route && (route->access == ACCESS_PUBLIC || route->access == ACCESS_MONITOR);
    request_meters_note(route, request->status, is_host_fault(request), request->started_at);
    if ((!polled || request->failed) && (request->admitted || may_log_unadmitted(request->server)))
        log_answer(request);
    note_activity(request);
}
