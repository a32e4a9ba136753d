#include "api/vercel/vercel.h"

#include "api/authentication.h"
#include "api/errors.h"
#include "base/fields.h"
#include "base/text.h"

int vercel_authenticate(struct request *request, enum access access, struct err *e)
{
    if (authenticate_tenant(request, request_bearer_token(request), e) < 0)
        return err_code(e);
    /* A resume is the one GET that changes something. */
    bool resumes = text_equal(request_query(request, "resume"), "true");
    if (resumes && text_equal(request_method(request), "HEAD"))
        return err_bad_request(e, "HEAD changes nothing, so it does not take `resume`");
    return access == ACCESS_WRITE || resumes ? authorise_write(request, e) : 0;
}

int vercel_check_scope(const struct request *request, struct err *e)
{
    const struct project_row *project = request_project_row(request);
    if (!*project->id)
        return 0;
    const char *named[] = {request_query(request, "projectId"), request_query(request, "project"),
                           json_text(request_body(request), "projectId")};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (named[i] && !text_equal(named[i], project->id) && !text_equal(named[i], project->name))
            return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                              "the token is for project %s (%s) alone", project->name, project->id);
    }
    const char *team = request_query(request, "teamId");
    if (team && !text_equal(team, project->team_id))
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "the token's `teamId` is %s",
                          project->team_id);
    return 0;
}

/* clang-format off */
static const struct route *const tables[] = {
    vercel_sandbox_routes, vercel_list_routes, vercel_session_routes, vercel_command_routes,
    vercel_file_routes, vercel_shell_routes, vercel_telemetry_routes, vercel_snapshot_routes,
    vercel_snapshot_tree_routes, vercel_snapshot_file_routes, vercel_import_routes,
    vercel_drive_routes, vercel_sdk1_list_routes, NULL};

const struct api vercel_api = {tables, TENANT_ROUTES, vercel_authenticate, vercel_check_scope,
                               vercel_describe_error, .reply_error = reply_json_error};
/* clang-format on */
