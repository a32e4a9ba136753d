/* Tenants' sandboxes, in the operator's hands. Each call shows in the activity of their projects.
 */
#include "api/operator/operator.h"
#include "api/paging.h"
#include "api/shared_json.h"
#include "api/vercel/objects.h"
#include "api/vercel/vercel.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "sandbox/lists.h"
#include "sandbox/sandboxes.h"

#define TENANTS_SANDBOX_PATH "/operator/projects/{project}/sandboxes/{name}"

/* Takes a row of fleet_view. */
static json_t *fleet_json(const void *row)
{
    const struct sandbox_row *sandbox = row;
    json_t *object = sandbox_json(sandbox);
    json_set_text(object, "project", sandbox->project_name);
    json_set_text(object, "projectId", sandbox->project_id);
    json_set_text(object, "host", sandbox->node_id);
    return object;
}

static void note_list(const struct request *request, const char *project, const char *project_name)
{
    activity_note_look(request_service(request), project, request_actor(request), "sandbox.list",
                       project_name);
}

struct listing {
    const struct request *request;
    const struct page_request *reply;
};

static void show_sandbox(void *context, const void *row)
{
    const struct listing *listing = context;
    const struct sandbox_row *sandbox = row;
    note_list(listing->request, sandbox->project_id, sandbox->project_name);
    listing->reply->visit(listing->reply->context, sandbox);
}

static int list_sandboxes(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    struct service *service = request_service(request);
    const char *named = request_query(request, "project");
    struct list_query query = {LIST_FLEET, named ? project.id : NULL,
                               .name_prefix = request_query(request, "namePrefix")};
    if (list_reply_begin(&list, request, "sandboxes", fleet_json, e) < 0 ||
        vercel_read_status(request, &query, e) < 0 ||
        (named && project_find(service, named, &project, e) < 0))
        return err_code(e);

    struct page_request page = list.page;
    page.visit = show_sandbox;
    page.context = &(struct listing){request, &list.page};
    if (list_visit(service, &query, &page, &list.next, e) < 0)
        return err_code(e);
    /* An empty page says something about the project too. */
    if (named)
        note_list(request, project.id, project.name);
    return list_reply_send(&list, request, e);
}

static int inspect_sandbox(struct request *request, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(sandbox_view_clear) struct sandbox_view view = {0};
    struct service *service = request_service(request);
    if (project_find(service, request_param(request, "project"), &project, e) < 0 ||
        sandbox_get(service, project.id, request_param(request, "name"), &view, e) < 0)
        return err_code(e);
    TEXT_COPY(view.sandbox.project_name, project.name);
    TEXT_COPY(view.sandbox.node_id, view.session.ended_at ? "" : view.session.node_id);
    activity_note_look(service, project.id, request_actor(request), "sandbox.inspect",
                       view.sandbox.name);
    return reply_json(request,
                      json_pack("{so so}", "sandbox", fleet_json(&view.sandbox), "session",
                                measured_session_json(service, &view.session)),
                      e);
}

/* If that host is silent, this one can still keep a stopped sandbox from being woken. */
static int tenants_sandbox_host(const struct request *request, struct host_choice *out,
                                struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    struct service *service = request_service(request);
    out->may_run_here = true;
    if (project_find(service, request_param(request, "project"), &project, e) < 0)
        return err_code(e);
    return placement_of_sandbox(service, project.id, request_param(request, "name"), NEED_ITS_HOST,
                                &out->destination, e);
}

static int stop_sandbox(struct request *request, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(sandbox_view_clear) struct sandbox_view view = {0};
    struct service *service = request_service(request);
    if (project_find(service, request_param(request, "project"), &project, e) < 0)
        return err_code(e);
    int result =
        sandbox_stop_for_operator(service, project.id, request_param(request, "name"), &view, e);
    if (view.admitted)
        activity_note(service, project.id, request_actor(request), "sandbox.stop",
                      view.sandbox.name);
    if (result < 0)
        return result;
    return reply_json(request,
                      json_pack("{ss ss ss}", "name", view.sandbox.name, "projectId", project.id,
                                "status", status_words[view.sandbox.status]),
                      e);
}

const struct route operator_sandbox_routes[] = {
    {"GET", "/operator/sandboxes", list_sandboxes, ACCESS_ADMIN, .runs_on = any_host},
    {"GET", TENANTS_SANDBOX_PATH, inspect_sandbox, ACCESS_ADMIN, .runs_on = any_host},
    {"POST", TENANTS_SANDBOX_PATH "/stop", stop_sandbox, ACCESS_ADMIN,
     .runs_on = tenants_sandbox_host, .ignores_body = true},
    {0},
};
