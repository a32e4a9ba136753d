#include "client/live_usage.h"

#include "client/operator.h"

int live_usage_fetch(const struct call *call, struct client *client, json_t **sessions,
                     struct err *e)
{
    if (!operator_view_is_asked_for(call))
        return client_list(client, "/v1/usage/live?limit=1000", "sessions", sessions, e);
    AUTO_JSON json_t *names = NULL, *list = NULL;
    AUTO_BUF struct buf path = {0};
    buf_add_text(&path, "/operator/usage/live?limit=1000");
    query_add(&path, "project", call_value(call, "project"));
    if (buf_check(&path, e) < 0 || client_list(client, buf_text(&path), "sessions", &list, e) < 0 ||
        operator_project_names(client, &names, e) < 0)
        return err_code(e);
    size_t index;
    json_t *session;
    json_array_foreach (list, index, session) {
        json_t *name = json_object_get(names, json_text(session, "projectId"));
        if (name && json_object_set(session, "project", name) < 0)
            return err_no_memory(e);
    }
    *sessions = TAKE(list);
    return 0;
}
