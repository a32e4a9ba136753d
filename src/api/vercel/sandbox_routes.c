/* Sandboxes, by name. */
#include "api/shared_json.h"
#include "api/vercel/objects.h"
#include "api/vercel/sdk1.h"
#include "api/vercel/settings.h"
#include "api/vercel/vercel.h"
#include "base/text.h"
#include "catalog/project_images.h"
#include "project/activity.h"
#include "sandbox/sandboxes.h"
#include "sandbox/scoped.h"
#include "sandbox/sessions.h"

#define AUTO_SPEC AUTO(sandbox_spec_clear)
#define AUTO_VIEW AUTO(sandbox_view_clear)

static int reply_envelope(struct request *request, const struct sandbox_view *view, struct err *e)
{
    json_t *routes;
    if (routes_json(request, view->sandbox.id, &routes, e) < 0)
        return err_code(e);
    json_t *session = text_equal(request_query(request, "usage"), "true")
                          ? measured_session_json(request_service(request), &view->session)
                          : session_json(&view->session);
    json_t *envelope = json_pack("{so so so sb}", "sandbox", sandbox_json(&view->sandbox),
                                 "session", session, "routes", routes, "resumed", view->resumed);
    if (*view->lost_session)
        json_object_set_new(
            envelope, "recoveredFrom",
            json_pack("{ss ss}", "sessionId", view->lost_session, "stopReason", STOP_HOST_LOST));
    if (view->files_discarded)
        json_object_set_new(envelope, "filesDiscarded", json_true());
    json_set_text(envelope, "imageWarning", view->image_warning);
    return reply_json(request, envelope, e);
}

/* Whether a start succeeds is up to the guest, so the activity log goes by its admission. */
static int reply_started(struct request *request, int result, const struct sandbox_view *view,
                         struct err *e)
{
    if (view->admitted)
        request_set_object(request, view->sandbox.name);
    if (result < 0)
        return result;
    return is_from_sdk1(request) ? reply_session_and_routes(request, &view->session, e)
                                 : reply_envelope(request, view, e);
}

/* A call on a sandbox that does not exist is refused as that, whatever is wrong with its body. */
static int refuse_body(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    struct err missing;
    if (sandbox_get(request_service(request), request_project(request),
                    request_param(request, "name"), &view, &missing) < 0)
        *e = missing;
    return err_code(e);
}

static int create(struct request *request, struct err *e)
{
    AUTO_SPEC struct sandbox_spec spec = {0};
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    if (vercel_read_create(request_body(request), &spec, e) < 0)
        return err_code(e);
    if (is_from_sdk1(request))
        sdk1_add_defaults(&spec.settings);
    int result =
        sandbox_create(request_service(request), request_project(request), &spec, &view, e);
    return reply_started(request, result, &view, e);
}

static int fork_sandbox(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    AUTO_SPEC struct sandbox_spec spec = {0};
    if (vercel_read_fork(request_body(request), &spec, e) < 0)
        return refuse_body(request, e);
    int result = sandbox_fork(request_service(request), request_project(request),
                              request_param(request, "name"), &spec, &view, e);
    return reply_started(request, result, &view, e);
}

static int get(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    struct service *service = request_service(request);
    const char *project = request_project(request), *name = request_param(request, "name");
    bool resume, processes;
    if (request_query_flag(request, "resume", &resume, e) < 0 ||
        request_query_flag(request, "processes", &processes, e) < 0)
        return err_code(e);
    bool from_disk = request_query(request, "processes") && !processes;
    int result = resume ? sandbox_resume(service, project, name, from_disk, &view, e)
                        : sandbox_get(service, project, name, &view, e);
    if (view.admitted)
        activity_note(service, project, request_actor(request), "sandbox.resume", name);
    return result < 0 ? result : reply_envelope(request, &view, e);
}

static int update(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    json_t *routes = NULL;
    AUTO(settings_patch_clear) struct settings_patch patch = {0};
    if (vercel_read_update(request_body(request), &patch, e) < 0)
        return refuse_body(request, e);
    if (sandbox_update(request_service(request), request_project(request),
                       request_param(request, "name"), &patch,
                       json_text(request_body(request), "currentSnapshotId"), &view, e) < 0 ||
        ((patch.sets[SETTING_PORTS] || patch.sets[SETTING_PRIVATE_PORTS]) &&
         routes_json(request, view.sandbox.id, &routes, e) < 0))
        return err_code(e);
    return reply_json(
        request, json_pack("{so so*}", "sandbox", sandbox_json(&view.sandbox), "routes", routes),
        e);
}

static int delete_sandbox(struct request *request, struct err *e)
{
    AUTO_VIEW struct sandbox_view view = {.scope = request_scope(request)};
    bool with_snapshots;
    if (request_query_flag(request, "deleteOrphanSnapshots", &with_snapshots, e) < 0 ||
        sandbox_delete(request_service(request), request_project(request),
                       request_param(request, "name"), with_snapshots, &view, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "sandbox", sandbox_json(&view.sandbox)), e);
}

static int choose_for_spec(const struct request *request, const struct sandbox_settings *base,
                           const struct sandbox_spec *spec, struct host_choice *out, struct err *e)
{
    const struct start_needs needs = {spec->snapshot ? spec->snapshot : "",
                                      settings_memory_mb(base, &spec->settings),
                                      &spec->settings.values.mounts};
    return choose_for_start(request, &needs, out, e);
}

static bool is_out_of_scope(const struct request *request, const struct sandbox_spec *spec,
                            bool is_fork, struct err *e)
{
    return scope_check_spec(request_service(request), request_project(request),
                            request_scope(request), spec, is_fork, e) < 0;
}

static int host_for_create(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO_SPEC struct sandbox_spec spec = {0};
    if (vercel_read_create(request_body(request), &spec, e) < 0 ||
        is_out_of_scope(request, &spec, false, e))
        return 0;
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    if (!spec.snapshot && !scope_is_limited(request_scope(request)) &&
        project_image_find(request_service(request), request_project(request),
                           spec.image ? spec.image : DEFAULT_IMAGE, &own, e) > 0)
        spec.snapshot = own.snapshot_id;
    return choose_for_spec(request, NULL, &spec, out, e);
}

static int host_for_resume(const struct request *request, struct host_choice *out, struct err *e)
{
    bool resumes = text_equal(request_query(request, "resume"), "true");
    return resumes ? choose_for_sandbox(request, NEED_ITS_HOST_OR_ROOM, out, e) : 0;
}

static int host_for_fork(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO_SPEC struct sandbox_spec spec = {0};
    AUTO_VIEW struct sandbox_view source = {.scope = request_scope(request)};
    if (vercel_read_fork(request_body(request), &spec, e) < 0 ||
        is_out_of_scope(request, &spec, true, e))
        return 0;
    if (!spec.snapshot) {
        out->may_run_here = true;
        return placement_of_fork(request_service(request), request_project(request),
                                 request_param(request, "name"),
                                 spec.live ? NEED_ITS_HOST_OR_ROOM : NEED_ROOM_FOR_COPY,
                                 &spec.settings.values.mounts, &out->destination, e);
    }
    if (sandbox_get(request_service(request), request_project(request),
                    request_param(request, "name"), &source, e) < 0)
        return 0;
    return choose_for_spec(request, &source.sandbox.settings, &spec, out, e);
}

const struct route vercel_sandbox_routes[] = {
    {"POST", "/v3/sandboxes", create, ACCESS_WRITE, .runs_on = host_for_create,
     .activity = "sandbox.create", .scoped = handler_keeps_scope},
    {"POST", "/v2/sandboxes", create, ACCESS_WRITE, .runs_on = host_for_create,
     .activity = "sandbox.create", .scoped = handler_keeps_scope},
    {"POST", SDK1_PATH, create, ACCESS_WRITE, .runs_on = host_for_create,
     .activity = "sandbox.create", .scoped = handler_keeps_scope},
    {"GET", SANDBOX_PATH, get, ACCESS_READ, .runs_on = host_for_resume, .answers_head = true,
     .scoped = sandbox_in_scope},
    {"PATCH", SANDBOX_PATH, update, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "sandbox.update", .scoped = sandbox_in_scope},
    {"DELETE", SANDBOX_PATH, delete_sandbox, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "sandbox.delete", .scoped = sandbox_in_scope},
    {"POST", SANDBOX_PATH "/fork", fork_sandbox, ACCESS_WRITE, .runs_on = host_for_fork,
     .activity = "sandbox.fork", .scoped = sandbox_in_scope},
    {0},
};
