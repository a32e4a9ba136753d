#include "client/operator.h"

#include <string.h>

#include "base/text.h"
#include "service/service.h"

#define PROJECTS_PATH "/operator/projects?limit=1000"

const struct flag operator_json_flags[] = {FLAG_DATA_DIR, FLAG_JSON, {0}};

bool operator_view_is_asked_for(const struct call *call)
{
    return call_has(call, "project") || call_has(call, "all-projects");
}

int client_open_for_view(const struct call *call, struct client **out, struct err *e)
{
    if (!operator_view_is_asked_for(call))
        return client_open(call, out, e);
    if (call_has(call, "project") && call_has(call, "all-projects"))
        return err_wrong_call(e, "give --project or --all-projects, not both");
    if (text_equal(call_value(call, "project"), ""))
        return err_wrong_call(e, "--project needs a project's name");
    if (call_value_at(call, "url", 0) || call_value_at(call, "token", 0))
        return err_wrong_call(e,
                              "--%s is for the operator, who goes by the daemon's socket, so it "
                              "takes no --url or --token",
                              call_has(call, "project") ? "project" : "all-projects");
    return client_open_operator(call, out, e);
}

int operator_project_names(struct client *client, json_t **names, struct err *e)
{
    AUTO_JSON json_t *projects = NULL, *by_id = json_object();
    if (client_list(client, PROJECTS_PATH, "projects", &projects, e) < 0)
        return err_code(e);
    size_t index;
    json_t *project;
    json_array_foreach (projects, index, project) {
        if (json_object_set(by_id, json_text(project, "id"), json_object_get(project, "name")) < 0)
            return err_no_memory(e);
    }
    *names = TAKE(by_id);
    return 0;
}

/* The list of projects has their counts, and reading it enters nothing in their activity. */
void operator_hint_at_other_projects(const struct call *call, struct client *client)
{
    struct err ignored;
    AUTO_JSON json_t *projects = NULL;
    if (operator_view_is_asked_for(call) || !client_is_operator(client) || call_has(call, "json") ||
        client_list(client, PROJECTS_PATH, "projects", &projects, &ignored) < 0)
        return;
    intmax_t count = 0;
    size_t index;
    json_t *project;
    json_array_foreach (projects, index, project) {
        if (!text_equal(json_text(project, "name"), DEFAULT_PROJECT))
            count += json_int(project, "sandboxes");
    }
    fflush(stdout);
    if (count > 0)
        print_notice("this is only the project \"" DEFAULT_PROJECT
                     "\", and others have %jd sandbox%s; add --all-projects or --project NAME",
                     count, count == 1 ? "" : "es");
}

int operator_call(const struct call *call, const char *method, const char *path, const json_t *body,
                  json_t **reply, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    if (client_open_operator(call, &client, e) < 0)
        return err_code(e);
    return client_call(client, method, path, body, reply, e);
}

int operator_print_call(const struct call *call, const char *method, const char *path,
                        const json_t *body, const struct column *columns, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (operator_call(call, method, path, body, &reply, e) < 0)
        return err_code(e);
    return print_result(call, columns, reply, e);
}

int operator_print_list(const struct call *call, const char *path, const char *key,
                        const struct column *columns, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *items = NULL;
    if (client_open_operator(call, &client, e) < 0 || client_list(client, path, key, &items, e) < 0)
        return err_code(e);
    return print_result(call, columns, items, e);
}

json_t *json_string_of(const char *word)
{
    return word ? json_string_lossy(word, strlen(word)) : NULL;
}
