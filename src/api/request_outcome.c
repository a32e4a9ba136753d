/* What a request leaves behind: metrics, a line in the log, and an activity entry. */
#include <inttypes.h>
#include <string.h>

#include "api/call.h"
#include "api/request_meters.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "project/activity.h"

/* No quota covers a request that was not admitted, so a loop of them must not fill the log. */
enum { UNADMITTED_LINES_A_MINUTE = 600 };

static bool may_log_unadmitted(struct api_listener *listener)
{
    int64_t now = clock_steady_ms();
    LOCKED(&listener->log_lock);
    if (now >= listener->log_minute_ends_at) {
        listener->log_minute_ends_at = now + MINUTE_MS;
        listener->unaccounted_replies = 0;
    }
    if (++listener->unaccounted_replies == UNADMITTED_LINES_A_MINUTE + 1)
        log_warning("over %d requests were not admitted; no more are logged for up to a minute",
                    UNADMITTED_LINES_A_MINUTE);
    return listener->unaccounted_replies <= UNADMITTED_LINES_A_MINUTE;
}

static void log_reply(const struct request *request, const struct request_outcome *outcome)
{
    const char *target = request_target(request);
    char path[256], status[8], duration[24];
    /* Not the query, which may hold a token. */
    TEXT_FORMAT(path, "%.*s", (int)strcspn(target, "?"), target);
    TEXT_FORMAT(status, "%u", outcome->status);
    TEXT_FORMAT(duration, "%" PRId64, clock_steady_ms() - outcome->started_at);
    log_fields("info", "answered",
               (const char *const[]){"method", request_method(request), "path", path, "status",
                                     status, "ms", duration, "project", request_project(request),
                                     "actor", request_actor(request), "error",
                                     call_of(request)->error_code, NULL});
}

static void note_activity(const struct request *request, bool failed)
{
    const struct api_call *call = call_of(request);
    const struct route *route = call->match.route;
    bool was_refused = failed && !*call->object;
    if (!route || !route->activity || !call->tenant || was_refused || call->forwarded)
        return;
    const char *object = *call->object ? call->object : request_param(request, NULL);
    activity_note(request_service(request), call->project.id, call->actor, route->activity,
                  object ? object : "");
}

/*
 * The status alone does not say whose fault it is. A tenant can cause a 504 with input that its
 * command does not take, and a 503 by racing itself on two hosts. What another host answered is
 * counted there.
 */
static bool is_host_fault(const struct request *request, const struct request_outcome *outcome)
{
    bool peer_is_silent = call_of(request)->forwarded && outcome->status == 503;
    return outcome->failure && (!outcome->failure->reason || peer_is_silent);
}

void request_note_outcome(const struct request *request, const struct request_outcome *outcome)
{
    const struct route *route = call_of(request)->match.route;
    bool polled = route && (route->access == ACCESS_PUBLIC || route->access == ACCESS_CONSOLE ||
                            route->access == ACCESS_MONITOR);
    request_meters_note(route, outcome->status, is_host_fault(request, outcome),
                        outcome->started_at);
    /* No quota covers the rate of visits either, and they are the guest's to log. */
    bool is_visit = route && route->access == ACCESS_VISITOR;
    if (((!polled && !is_visit) || outcome->failure) &&
        ((outcome->is_accounted && !is_visit) || may_log_unadmitted(listener_of(request))))
        log_reply(request, outcome);
    note_activity(request, outcome->failure);
}
