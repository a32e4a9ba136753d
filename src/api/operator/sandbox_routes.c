/* A tenant's sandbox, in the operator's hands. */
#include "api/operator/operator.h"
#include "project/activity.h"
#include "project/projects.h"
#include "sandbox/sandboxes.h"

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
    {"POST", "/operator/projects/{project}/sandboxes/{name}/stop", stop_sandbox, ACCESS_ADMIN,
     .runs_on = any_host, .ignores_body = true},
    {0},
};
