/* Sessions, by id. */
#include "api/vercel/objects.h"
#include "api/vercel/policy.h"
#include "api/vercel/sdk1.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "sandbox/access.h"
#include "sandbox/session_calls.h"
#include "sandbox/sessions.h"
#include "sandbox/spec.h"

static int get(struct request *request, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    struct service *service = request_service(request);
    if (session_find(service, request_project(request), request_param(request, "session"), &session,
                     e) < 0)
        return err_code(e);
    if (is_from_sdk1(request))
        return reply_session_and_routes(request, &session, e);
    json_t *routes;
    if (routes_json(request, session.sandbox_id, &routes, e) < 0)
        return err_code(e);
    return reply_json(
        request,
        json_pack("{so so}", "routes", routes, "session", measured_session_json(service, &session)),
        e);
}

/* The activity log names the session even if the call failed, since a guest can cause that. */
static int note_admission(struct request *request, int result,
                          const struct session_outcome *outcome)
{
    if (outcome->admitted)
        request_set_object(request, outcome->session.id);
    return result;
}

static int stop(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"processes", FIELD_FLAG, .required = false}, {0}};
    AUTO(session_outcome_clear) struct session_outcome out = {0};
    if (fields_check(request_body(request), fields, NULL, e) < 0)
        return err_code(e);
    int result = session_stop(request_service(request), request_project(request),
                              request_param(request, "session"),
                              json_flag(request_body(request), "processes"), &out, e);
    if (note_admission(request, result, &out) < 0)
        return result;
    /* For SDK 1 the session takes the place of `sandbox`. */
    json_t *more =
        json_pack("{so* so*}", "sandbox", *out.sandbox.id ? sandbox_json(&out.sandbox) : NULL,
                  "snapshot", *out.snapshot.id ? snapshot_json_for(request, &out.snapshot) : NULL);
    return reply_session(request, &out.session, more, e);
}

static int take_snapshot(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"expiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME},
        {"keepRunning", FIELD_FLAG, .required = false},
        {"processes", FIELD_FLAG, .required = false},
        {0},
    };
    AUTO(session_outcome_clear) struct session_outcome out = {0};
    const json_t *body = request_body(request);

    const struct snapshot_request wanted = {.lifetime = json_object_get(body, "expiration")
                                                            ? json_int(body, "expiration")
                                                            : LIFETIME_UNSET,
                                            .keep_running = json_flag(body, "keepRunning"),
                                            .processes = json_flag(body, "processes")};
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    int result = session_snapshot(request_service(request), request_project(request),
                                  request_param(request, "session"), &wanted, &out, e);
    if (note_admission(request, result, &out) < 0)
        return result;
    request_set_object(request, out.snapshot.id);
    json_t *more = json_pack("{so}", "snapshot", snapshot_json_for(request, &out.snapshot));
    return reply_session(request, &out.session, more, e);
}

static int extend_timeout(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"duration", FIELD_INTEGER, .min = 1, .max = INT64_MAX, .required = true},
        {0},
    };
    AUTO(session_row_clear) struct session_row session = {0};
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        session_extend(request_service(request), request_project(request),
                       request_param(request, "session"),
                       json_int(request_body(request), "duration"), &session, e) < 0)
        return err_code(e);
    return reply_session(request, &session, json_object(), e);
}

static int set_network_policy(struct request *request, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    AUTO(network_policy_clear) struct network_policy policy = {0};
    struct service *service = request_service(request);
    const char *project = request_project(request), *id = request_param(request, "session");
    if (vercel_read_policy(request_body(request), &policy, e) < 0) {
        /* A session that does not run is refused as that, whatever is wrong with the body. */
        AUTO(session_release_drop) struct live_session *live = NULL;
        struct err not_running;
        if (session_hold(service, project, id, &live, &not_running) < 0)
            *e = not_running;
        return err_code(e);
    }
    if (session_set_network(service, project, id, &policy, &session, e) < 0)
        return err_code(e);
    return reply_session(request, &session, json_object(), e);
}

const struct route vercel_session_routes[] = {
    {"GET", SESSION_PATH, get, ACCESS_READ, .runs_on = any_host, .answers_head = true,
     .scoped = session_in_scope},
    {"POST", SESSION_PATH "/stop", stop, ACCESS_WRITE, .runs_on = session_host,
     .body_is_optional = true, .activity = "session.stop", .scoped = session_in_scope},
    {"POST", SESSION_PATH "/snapshot", take_snapshot, ACCESS_WRITE, .runs_on = session_host,
     .activity = "snapshot.create", .scoped = session_in_scope},
    {"POST", SESSION_PATH "/extend-timeout", extend_timeout, ACCESS_WRITE, .runs_on = session_host,
     .activity = "session.extend", .scoped = session_in_scope},
    {"POST", SESSION_PATH "/network-policy", set_network_policy, ACCESS_WRITE,
     .runs_on = session_host, .activity = "session.network-policy"},

    {"GET", SDK1_SESSION_PATH, get, ACCESS_READ, .runs_on = any_host, .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/stop", stop, ACCESS_WRITE, .runs_on = session_host,
     .body_is_optional = true, .activity = "session.stop", .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/snapshot", take_snapshot, ACCESS_WRITE, .runs_on = session_host,
     .activity = "snapshot.create", .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/extend-timeout", extend_timeout, ACCESS_WRITE,
     .runs_on = session_host, .activity = "session.extend", .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/network-policy", set_network_policy, ACCESS_WRITE,
     .runs_on = session_host, .activity = "session.network-policy"},
    {0},
};
