/* Sandboxes, by name. */
#include "api/objects.h"
#include "api/request.h"
#include "project/activity.h"
#include "sandbox/sandboxes.h"
#include "sandbox/sessions.h"

#define SANDBOX_PATH "/v2/sandboxes/{name}"
#define AUTO_VIEW AUTO(sandbox_view_clear)

static int reply_envelope(struct request *request, const struct sandbox_view *view, struct err *e)
{
    json_t *routes;
    if (routes_json(request_service(request), view->sandbox.id, &routes, e) < 0)
        return err_code(e);
    json_t *envelope =
        json_pack("{so so so sb}", "sandbox", sandbox_json(&view->sandbox), "session",
                  session_json(&view->session), "routes", routes, "resumed", view->resumed);
    if (*view->lost_session)
        json_object_set_new(
            envelope, "recoveredFrom",
            json_pack("{ss ss}", "sessionId", view->lost_session, "stopReason", STOP_HOST_LOST));
    if (view->files_discarded)
        json_object_set_new(envelope, "filesDiscarded", json_true());
    return reply_json(request, envelope, e);
}

/* Whether a start succeeds is up to the guest, so the activity log goes by its admission. */
static int reply_started(struct request *request, int result, const struct sandbox_view *view,
                         struct err *e)
{
    if (view->admitted)
        request_set_object(request, view->sandbox.name);
    return result < 0 ? result : reply_envelope(request, view, e);
}

static int create(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {0};
    int result = sandbox_create(request_service(request), request_project(request),
                                request_body(request), &view, e);
    return reply_started(request, result, &view, e);
}

static int fork_sandbox(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {0};
    int result = sandbox_fork(request_service(request), request_project(request),
                              request_param(request, "name"), request_body(request), &view, e);
    return reply_started(request, result, &view, e);
}

static int get(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {0};
    struct service *service = request_service(request);
    const char *project = request_project(request), *name = request_param(request, "name");
    bool resume;
    if (request_query_flag(request, "resume", &resume, e) < 0)
        return err_code(e);
    int result = (resume ? sandbox_resume : sandbox_get)(service, project, name, &view, e);
    if (view.admitted)
        activity_note(service, project, request_actor(request), "sandbox.resume", name);
    return result < 0 ? result : reply_envelope(request, &view, e);
}

static int update(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {0};
    json_t *routes = NULL;
    if (sandbox_update(request_service(request), request_project(request),
                       request_param(request, "name"), request_body(request), &view, e) < 0 ||
        (json_object_get(request_body(request), "ports") &&
         routes_json(request_service(request), view.sandbox.id, &routes, e) < 0))
        return err_code(e);
    return reply_json(
        request, json_pack("{so so*}", "sandbox", sandbox_json(&view.sandbox), "routes", routes),
        e);
}

static int delete_sandbox(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {0};
    bool with_snapshots;
    if (request_query_flag(request, "deleteOrphanSnapshots", &with_snapshots, e) < 0 ||
        sandbox_delete(request_service(request), request_project(request),
                       request_param(request, "name"), with_snapshots, &view, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "sandbox", sandbox_json(&view.sandbox)), e);
}

static const struct route sandbox_routes[] = {
    {"POST", "/v3/sandboxes", create, ACCESS_WRITE, .activity = "sandbox.create"},
    {"POST", "/v2/sandboxes", create, ACCESS_WRITE, .activity = "sandbox.create"},
    {"GET", SANDBOX_PATH, get, ACCESS_READ, .answers_head = true},
    {"PATCH", SANDBOX_PATH, update, ACCESS_WRITE, .activity = "sandbox.update"},
    {"DELETE", SANDBOX_PATH, delete_sandbox, ACCESS_WRITE, .activity = "sandbox.delete"},
    {"POST", SANDBOX_PATH "/fork", fork_sandbox, ACCESS_WRITE, .activity = "sandbox.fork"},
    {0},
};
REGISTER_ROUTES(sandbox_routes);
