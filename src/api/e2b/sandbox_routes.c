/*
 * An existing sandbox: its detail, its deadline, its network, and pausing, resuming and killing it.
 */
#include "api/e2b/create_request.h"
#include "api/e2b/e2b.h"
#include "api/e2b/network.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "project/activity.h"
#include "sandbox/session_calls.h"

#define TIMEOUT_FIELD(name, is_required)                                                           \
    {                                                                                              \
        name, FIELD_INTEGER, 0, E2B_MAX_TIMEOUT_S, .required = (is_required),                      \
                                                   .nullable = !(is_required)                      \
    }
#define AUTO_PATCH AUTO(settings_patch_clear)

enum { DEFAULT_TIMEOUT_S = 300, DEFAULT_REFRESH_S = 15 };

static int get(struct request *request, struct err *e)
{
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    json_t *detail;
    if (e2b_sandbox_get(request, &view, e) < 0 || e2b_detail_json(request, &view, &detail, e) < 0)
        return err_code(e);
    return reply_json(request, detail, e);
}

static int kill_sandbox(struct request *request, struct err *e)
{
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    if (e2b_sandbox_get(request, &view, e) < 0 ||
        sandbox_discard(request_service(request), request_project(request), view.sandbox.name, e) <
            0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

static int move_deadline(const struct request *request, const char *key, int64_t default_seconds,
                         enum deadline_move move, struct sandbox_view *view, struct err *e)
{
    const json_t *given = json_object_get(request_body(request), key);
    int64_t seconds = json_is_integer(given) ? json_integer_value(given) : default_seconds;
    return session_set_time_left(request_service(request), request_project(request),
                                 view->sandbox.session_id, seconds * SECOND_MS, move,
                                 &view->session, e);
}

static int set_timeout(struct request *request, struct err *e)
{
    static const struct field fields[] = {TIMEOUT_FIELD("timeout", true), {0}};
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    if (e2b_sandbox_get_running(request, &view, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0 ||
        move_deadline(request, "timeout", 0, MOVE_EITHER_WAY, &view, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

static int refresh(struct request *request, struct err *e)
{
    static const struct field fields[] = {TIMEOUT_FIELD("duration", false), {0}};
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    if (e2b_sandbox_get_running(request, &view, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0 ||
        move_deadline(request, "duration", DEFAULT_REFRESH_S, MOVE_ONLY_LATER, &view, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

/* Processes fit only the machine that they ran on. */
static int check_same_size(const json_t *body, const struct sandbox_settings *settings,
                           struct err *e)
{
    int64_t vcpus = json_int(body, "cpuCount"), memory_mb = json_int(body, "memoryMB");
    if ((vcpus && vcpus != settings->vcpus) || (memory_mb && memory_mb != settings->memory_mb))
        return err_unsupported(
            e, "a sandbox resumes at the size that it has; leave out `cpuCount` and `memoryMB`");
    return 0;
}

static int connect_sandbox(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        TIMEOUT_FIELD("timeout", false),
        {"memory", FIELD_FLAG, .nullable = true},
        {"autoPause", FIELD_FLAG, .nullable = true},
        {"cpuCount", FIELD_INTEGER, 1, INT32_MAX, .nullable = true},
        {"memoryMB", FIELD_INTEGER, 1, INT32_MAX, .nullable = true},
        {0}};
    struct service *service = request_service(request);
    const char *project = request_project(request), *name = request_param(request, "name");
    const json_t *body = request_body(request);
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    if (e2b_sandbox_get(request, &view, e) < 0 || fields_check(body, fields, NULL, e) < 0 ||
        check_same_size(body, &view.sandbox.settings, e) < 0)
        return err_code(e);
    if (json_flag(body, "autoPause") && !view.sandbox.settings.persistent)
        return err_unsupported(e, "`autoPause` is chosen when a sandbox is created");
    int result = sandbox_resume(service, project, name,
                                json_is_false(json_object_get(body, "memory")), &view, e);
    if (view.admitted)
        activity_note(service, project, request_actor(request), "sandbox.resume", name);
    if (result < 0 || move_deadline(request, "timeout", DEFAULT_TIMEOUT_S,
                                    view.resumed ? MOVE_EITHER_WAY : MOVE_ONLY_LATER, &view, e) < 0)
        return err_code(e);
    return e2b_reply_sandbox(request, view.resumed ? 201 : 200, &view.sandbox, e);
}

static int resume(struct request *request, struct err *e)
{
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    if (e2b_sandbox_get(request, &view, e) < 0)
        return err_code(e);
    return e2b_sandbox_runs(&view) ? err_conflict(e, "the sandbox is already running")
                                   : connect_sandbox(request, e);
}

/* Whether a guest is healthy is its own word, so `requireHealthyGuest` decides nothing. */
static int pause_sandbox(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"memory", FIELD_FLAG, .nullable = true},
                                          {"requireHealthyGuest", FIELD_FLAG, .nullable = true},
                                          {0}};
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO(session_outcome_clear) struct session_outcome outcome = {0};
    const json_t *body = request_body(request);
    if (e2b_sandbox_get_running(request, &view, e) < 0 || fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    int result = session_pause(request_service(request), request_project(request), view.session.id,
                               !json_is_false(json_object_get(body, "memory")), &outcome, e);
    if (outcome.admitted)
        request_set_object(request, view.session.id);
    return result < 0 ? result : e2b_reply_empty(request, 204, e);
}

static int apply_patch(struct request *request, const struct settings_patch *patch,
                       struct sandbox_view *view, struct err *e)
{
    if (sandbox_update(request_service(request), request_project(request),
                       request_param(request, "name"), patch, NULL, view, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

static int set_network(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        E2B_EGRESS_FIELDS, {"allow_internet_access", FIELD_FLAG, .nullable = true}, {0}};
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO(network_policy_clear) struct network_policy policy = {0};
    AUTO_PATCH struct settings_patch patch = {0};
    const json_t *body = request_body(request);
    json_t *internet = json_object_get(body, "allow_internet_access");
    if (e2b_sandbox_get_running(request, &view, e) < 0 || fields_check(body, fields, NULL, e) < 0 ||
        e2b_read_policy(body, json_is_false(internet), &policy, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *notes = e2b_notes(&view.sandbox);
    if (json_object_set(notes, "allowInternetAccess", internet ? internet : json_null()) < 0)
        return err_no_memory(e);
    if (e2b_show_egress(body, json_object_get(notes, "network"), e) < 0 ||
        e2b_set_notes(&patch, notes, e) < 0 ||
        session_set_network(request_service(request), request_project(request),
                            view.sandbox.session_id, &policy, &view.session, e) < 0)
        return err_code(e);
    return apply_patch(request, &patch, &view, e);
}

static int set_retention(struct request *request, struct err *e)
{
    static const struct field fields[] = {E2B_RETENTION_FIELD("pausedRetentionSeconds"), {0}};
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO_PATCH struct settings_patch patch = {0};
    if (e2b_sandbox_get(request, &view, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0)
        return err_code(e);
    PATCH(&patch, STOPPED_LIFETIME, stopped_lifetime) =
        json_int(request_body(request), "pausedRetentionSeconds") * SECOND_MS;
    return apply_patch(request, &patch, &view, e);
}

static int host_for_resume(const struct request *request, struct host_choice *out, struct err *e)
{
    return choose_for_sandbox(request, NEED_ITS_HOST_OR_ROOM, out, e);
}

const struct route e2b_sandbox_routes[] = {
    {"GET", E2B_SANDBOX_PATH, get, ACCESS_READ, .runs_on = any_host},
    {"DELETE", E2B_SANDBOX_PATH, kill_sandbox, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "sandbox.delete"},
    {"POST", E2B_SANDBOX_PATH "/timeout", set_timeout, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "session.extend"},
    {"POST", E2B_SANDBOX_PATH "/refreshes", refresh, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "session.extend"},
    {"POST", E2B_SANDBOX_PATH "/connect", connect_sandbox, ACCESS_WRITE,
     .runs_on = host_for_resume},
    {"POST", "/v2" E2B_SANDBOX_PATH "/connect", connect_sandbox, ACCESS_WRITE,
     .runs_on = host_for_resume},
    {"POST", E2B_SANDBOX_PATH "/resume", resume, ACCESS_WRITE, .runs_on = host_for_resume},
    {"POST", E2B_SANDBOX_PATH "/pause", pause_sandbox, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "session.stop"},
    {"PUT", E2B_SANDBOX_PATH "/network", set_network, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "session.network-policy"},
    {"PUT", E2B_SANDBOX_PATH "/paused-retention", set_retention, ACCESS_WRITE,
     .runs_on = sandbox_host, .activity = "sandbox.update"},
    {0},
};
