#include "client/live_usage.h"

#include "client/operator.h"

/* Gives the names of the projects that the call asks for, by their ids. */
static int name_projects(const struct call *call, struct client *client, json_t **names,
                         struct err *e)
{
    AUTO_JSON json_t *project = NULL;
    const char *wanted = call_value(call, "project");
    if (!wanted)
        return operator_project_names(client, names, e);
    if (client_call(client, "GET", API_PATH("/operator/projects/%s", wanted), NULL, &project, e) <
        0)
        return err_code(e);
    *names = json_pack("{sO}", json_text(project, "id"), json_object_get(project, "name"));
    return *names ? 0 : err_no_memory(e);
}

int live_usage_fetch(const struct call *call, struct client *client, json_t **sessions,
                     struct err *e)
{
    if (!operator_view_is_asked_for(call))
        return client_list(client, "/v1/usage/live?limit=1000", "sessions", sessions, e);
    AUTO_JSON json_t *names = NULL, *all = NULL, *wanted = json_array();
    if (name_projects(call, client, &names, e) < 0 ||
        client_list(client, "/operator/usage/live?limit=1000", "sessions", &all, e) < 0)
        return err_code(e);
    size_t index;
    json_t *session;
    json_array_foreach (all, index, session) {
        json_t *name = json_object_get(names, json_text(session, "projectId"));
        if (name && (json_object_set(session, "project", name) < 0 ||
                     json_array_append(wanted, session) < 0))
            return err_no_memory(e);
    }
    *sessions = TAKE(wanted);
    return 0;
}
