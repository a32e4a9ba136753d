#include "mcp/tool.h"

#include "client/tenant.h"
#include "mcp/result.h"

int tool_tick(void *call, struct err *e)
{
    const struct tool_call *running = call;
    if (clock_steady_ms() > running->deadline)
        return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT, "the call did not end in time");
    return running->cancelled ? err_set(e, -ECANCELED, "the call was cancelled") : 0;
}

int tool_request(struct tool_call *call, const char *method, const char *path, const json_t *body,
                 json_t **reply, struct err *e)
{
    const struct client_request request = {
        .method = method, .path = path, .body = body, .state = call, .tick = tool_tick};
    return tool_tick(call, e) < 0 ? err_code(e) : client_perform(call->client, &request, reply, e);
}

const char *tool_sandbox(const struct tool_call *call)
{
    return json_text(call->arguments, "sandbox");
}

static int get_sandbox(struct tool_call *call, const char *resume, json_t **envelope, struct err *e)
{
    const char *path = API_PATH("/v2/sandboxes/%s?resume=%s", tool_sandbox(call), resume);
    if (tool_request(call, "GET", path, NULL, envelope, e) < 0)
        return err_code(e);
    /* A name such as "sessions" is the path of a list. */
    return envelope_session_id(*envelope) ? 0 : err_bad_request(e, "no sandbox can have that name");
}

int tool_find(struct tool_call *call, json_t **envelope, struct err *e)
{
    return get_sandbox(call, "false", envelope, e);
}

int tool_resume(struct tool_call *call, json_t **envelope, struct err *e)
{
    int result = get_sandbox(call, "true", envelope, e);
    /* A read-only token may not resume a sandbox, but it may read one that runs. */
    return result == -EACCES ? tool_find(call, envelope, e) : result;
}

json_t *tool_perform(const struct tool *tool, struct tool_call *call)
{
    struct err e;
    AUTO_JSON json_t *facts = NULL;
    if (schema_check(tool->arguments, call->arguments, &e) < 0)
        return tool_refusal(e.text);
    if (tool->run(call, &facts, &e) >= 0)
        return facts ? tool_result(facts) : NULL;
    if (e.reason)
        return tool_refusal(e.text);
    /* The API's own message lacks the hints that are meant for a person at a terminal. */
    const json_t *error = client_error(call->client);
    const char *message = json_text(error, "message");
    return tool_failure(json_text(error, "code"), message ? message : e.text);
}
