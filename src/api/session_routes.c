/* Sessions, by id. */
#include "api/objects.h"
#include "api/request.h"
#include "base/fields.h"
#include "base/text.h"
#include "sandbox/session_calls.h"
#include "sandbox/sessions.h"
#include "sandbox/settings.h"

static int reply_session(struct request *request, const struct session_row *session, struct err *e)
{
    return reply_json(request, json_pack("{so}", "session", session_json(session)), e);
}

/* A guest can make a stop or a snapshot fail, and must not keep it out of the activity log so. */
static int fail_with_entry(struct request *request, const struct session_row *session,
                           struct err *e)
{
    bool has_kept_disk = session->ended_at && *session->disk_name;
    if (session->status == STATUS_RUNNING || has_kept_disk)
        request_set_object(request, session->id);
    return err_code(e);
}

static int get(struct request *request, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    struct service *service = request_service(request);
    json_t *routes;
    if (session_find(service, request_project(request), request_param(request, "session"), &session,
                     e) < 0 ||
        routes_json(service, session.sandbox_id, &routes, e) < 0)
        return err_code(e);
    return reply_json(request,
                      json_pack("{so so}", "session", session_json(&session), "routes", routes), e);
}

static int stop(struct request *request, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct service *service = request_service(request);
    if (session_stop(service, request_project(request), request_param(request, "session"), &session,
                     &snapshot, e) < 0 ||
        row_get(service->db, &sandbox_table, session.sandbox_id, &sandbox, e) < 0)
        return fail_with_entry(request, &session, e);
    bool has_sandbox = text_equal(sandbox.project_id, request_project(request));
    return reply_json(request,
                      json_pack("{so so* so*}", "session", session_json(&session), "sandbox",
                                has_sandbox ? sandbox_json(&sandbox) : NULL, "snapshot",
                                *snapshot.id ? snapshot_json(&snapshot) : NULL),
                      e);
}

static int take_snapshot(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"expiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME},
        {"keepRunning", FIELD_FLAG, .required = false},
        {0},
    };
    AUTO(session_row_clear) struct session_row session = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    const json_t *body = request_body(request);
    const int64_t lifetime = json_int(body, "expiration");
    const struct snapshot_request wanted = {
        .lifetime = json_object_get(body, "expiration") ? &lifetime : NULL,
        .keep_running = json_flag(body, "keepRunning")};
    if (fields_check(body, fields, NULL, e) < 0 ||
        session_snapshot(request_service(request), request_project(request),
                         request_param(request, "session"), &wanted, &session, &snapshot, e) < 0)
        return fail_with_entry(request, &session, e);
    request_set_object(request, snapshot.id);
    return reply_json(request,
                      json_pack("{so so}", "snapshot", snapshot_json(&snapshot), "session",
                                session_json(&session)),
                      e);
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
    return reply_session(request, &session, e);
}

static int set_network_policy(struct request *request, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    if (session_set_network(request_service(request), request_project(request),
                            request_param(request, "session"), request_body(request), &session,
                            e) < 0)
        return err_code(e);
    return reply_session(request, &session, e);
}

static const struct route session_routes[] = {
    {"GET", SESSION_PATH, get, ACCESS_READ, .answers_head = true},
    {"POST", SESSION_PATH "/stop", stop, ACCESS_WRITE, .ignores_body = true,
     .activity = "session.stop"},
    {"POST", SESSION_PATH "/snapshot", take_snapshot, ACCESS_WRITE, .activity = "snapshot.create"},
    {"POST", SESSION_PATH "/extend-timeout", extend_timeout, ACCESS_WRITE,
     .activity = "session.extend"},
    {"POST", SESSION_PATH "/network-policy", set_network_policy, ACCESS_WRITE,
     .activity = "session.network-policy"},
    {0},
};
REGISTER_ROUTES(session_routes);
