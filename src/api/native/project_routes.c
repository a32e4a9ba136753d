/* A tenant's view of its own project. */
#include "api/native/native.h"
#include "api/paging.h"
#include "api/shared_json.h"
#include "sandbox/lists.h"

static int get_project(struct request *request, struct err *e)
{
    return reply_with_quotas(request, request_project_row(request), e);
}

static json_t *activity_json(const void *row)
{
    const struct activity_row *entry = row;
    return json_pack("{ss sI ss ss ss sI}", "id", entry->id, "at", entry->created_at, "actor",
                     entry->actor, "action", entry->verb, "object", entry->object, "times",
                     entry->times);
}

static int list_activity(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    const struct list_query query = {.kind = LIST_ACTIVITY, .project = request_project(request)};
    if (list_reply_begin(&list, request, "activity", activity_json, e) < 0 ||
        list_visit(request_service(request), &query, &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

const struct route native_project_routes[] = {
    {"GET", "/v1/project", get_project, ACCESS_READ, any_host, .answers_head = true},
    {"GET", "/v1/activity", list_activity, ACCESS_READ, any_host, .answers_head = true},
    {0},
};
