/* What all projects are using, and what they have used. */
#include "api/operator/operator.h"
#include "api/usage_reply.h"
#include "project/projects.h"

static int get_report(struct request *request, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    struct service *service = request_service(request);
    const char *name = request_query(request, "project");
    /* A deleted project still has its last bill, and is found by its id. */
    if (name &&
        (!id_is_valid(name, ID_PROJECT) ||
         row_get(service->db, &project_table, name, &project, e) <= 0) &&
        project_find(service, name, &project, e) < 0)
        return err_code(e);
    return reply_usage_report(request, name ? project.id : NULL, true, e);
}

static int list_live(struct request *request, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    const char *name = request_query(request, "project");
    if (name && project_find(request_service(request), name, &project, e) < 0)
        return err_code(e);
    return reply_live_usage(request, name ? project.id : NULL, true, e);
}

const struct route operator_usage_routes[] = {
    {"GET", "/operator/usage", get_report, ACCESS_ADMIN, .runs_on = any_host},
    {"GET", "/operator/usage/live", list_live, ACCESS_ADMIN, any_host, .answers_head = true},
    {0},
};
