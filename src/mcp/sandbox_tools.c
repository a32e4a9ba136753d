/* The tools that make, copy, roll back and delete sandboxes. They show only the host's facts. */
#include "base/text.h"
#include "client/tenant.h"
#include "mcp/tool.h"

enum { DEFAULT_LIFETIME_S = 30 * 60, MAX_LIFETIME_S = 24 * 60 * 60 };

static const struct property only_sandbox[] = {SANDBOX_ARGUMENT, END_OF_PROPERTIES};

static const struct property sandbox_results[] = {
    SANDBOX_RESULT,
    {{"status", FIELD_TEXT, .required = true}, .description = "running, stopping or stopped"},
    {{"image", FIELD_TEXT, .required = true}, .description = "The image that it began as"},
    {{"network", FIELD_TEXT, .required = true}, .description = "allow-all, deny-all or custom"},
    END_OF_PROPERTIES,
};

static json_t *describe_sandbox(const json_t *sandbox)
{
    return json_pack("{ss ss ss ss}", "sandbox", json_text(sandbox, "name"), "status",
                     json_text(sandbox, "status"), "image", json_text(sandbox, "image"), "network",
                     json_text(json_object_get(sandbox, "networkPolicy"), "mode"));
}

static int request_sandbox(struct tool_call *call, const char *method, const char *path,
                           const json_t *body, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (tool_request(call, method, path, body, &reply, e) < 0)
        return err_code(e);
    *facts = describe_sandbox(json_object_get(reply, "sandbox"));
    return 0;
}

static const struct property create_arguments[] = {
    {{"image", FIELD_TEXT, .min = 1, .max = 255},
     .description = "Leave it out for the default image"},
    {{"snapshot", FIELD_TEXT, .min = 1, .max = 255},
     .description = "The id of a snapshot to start from, in place of an image"},
    {{"vcpus", FIELD_INTEGER, .min = 1, .max = 64}, .description = "2 by default"},
    {{"memoryMb", FIELD_INTEGER, .min = 128, .max = 512 << 10},
     .description = "2048 for each vCPU by default"},
    {{"offline", .type = FIELD_FLAG}, .description = "Give it no network"},
    {{"stopAfterSeconds", FIELD_INTEGER, .min = 1, .max = MAX_LIFETIME_S},
     .description = "How long it runs after each start; 1800 by default"},
    END_OF_PROPERTIES,
};

static int create(struct tool_call *call, json_t **facts, struct err *e)
{
    const json_t *given = call->arguments;
    const char *snapshot = json_text(given, "snapshot");
    json_int_t lifetime = json_int(given, "stopAfterSeconds");
    AUTO_JSON json_t *body =
        json_pack("{ss* s{sO* sO*} sI}", "image", json_text(given, "image"), "resources", "vcpus",
                  json_object_get(given, "vcpus"), "memory", json_object_get(given, "memoryMb"),
                  "timeout", (json_int_t)((lifetime ? lifetime : DEFAULT_LIFETIME_S) * SECOND_MS));
    if (!body ||
        (snapshot && json_object_set_new(
                         body, "source",
                         json_pack("{ss ss}", "type", "snapshot", "snapshotId", snapshot)) < 0) ||
        (json_flag(given, "offline") &&
         json_object_set_new(body, "networkPolicy", json_pack("{ss}", "mode", "deny-all")) < 0))
        return err_no_memory(e);
    return request_sandbox(call, "POST", "/v3/sandboxes", body, facts, e);
}

static const struct property list_results[] = {
    {{"sandboxes", FIELD_LIST, .required = true}, .members = sandbox_results},
    {{"cursor", .type = FIELD_TEXT}, .description = "Present if there are more"},
    END_OF_PROPERTIES,
};

static const struct property list_arguments[] = {
    {{"cursor", FIELD_TEXT, .min = 1, .max = 1024},
     .description = "From the previous call, for the next page"},
    END_OF_PROPERTIES,
};

static int list(struct tool_call *call, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *page = NULL, *described = json_array();
    const char *cursor = json_text(call->arguments, "cursor");
    const char *path =
        cursor ? API_PATH("/v2/sandboxes?limit=50&cursor=%s", cursor) : "/v2/sandboxes?limit=50";
    if (tool_request(call, "GET", path, NULL, &page, e) < 0)
        return err_code(e);
    size_t index;
    const json_t *sandbox;
    json_array_foreach (json_object_get(page, "sandboxes"), index, sandbox) {
        if (json_array_append_new(described, describe_sandbox(sandbox)) < 0)
            return err_no_memory(e);
    }
    *facts = json_pack("{sO ss*}", "sandboxes", described, "cursor",
                       json_text(json_object_get(page, "pagination"), "next"));
    return 0;
}

static const struct property snapshot_results[] = {
    SANDBOX_RESULT,
    {{"snapshot", FIELD_TEXT, .required = true}, .description = "The snapshot's id"},
    {{"checksum", FIELD_TEXT, .required = true},
     .description = "Of the disk, as the host measured it"},
    END_OF_PROPERTIES,
};

static int take_snapshot(struct tool_call *call, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *envelope = NULL, *reply = NULL,
                     *body = json_pack("{sb}", "keepRunning", true);
    if (tool_resume(call, &envelope, e) < 0 ||
        tool_request(call, "POST",
                     API_PATH("/v2/sandboxes/sessions/%s/snapshot", envelope_session_id(envelope)),
                     body, &reply, e) < 0)
        return err_code(e);
    const json_t *snapshot = json_object_get(reply, "snapshot");
    *facts = json_pack("{ss ss ss}", "sandbox", tool_sandbox(call), "snapshot",
                       json_text(snapshot, "id"), "checksum", json_text(snapshot, "checksum"));
    return 0;
}

static int fork_sandbox(struct tool_call *call, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *body = json_pack("{sb}", "live", true);
    return request_sandbox(call, "POST", API_PATH("/v2/sandboxes/%s/fork", tool_sandbox(call)),
                           body, facts, e);
}

static const struct property restore_arguments[] = {
    SANDBOX_ARGUMENT,
    {{"snapshot", FIELD_TEXT, 1, 255, .required = true}, .description = "The snapshot's id"},
    END_OF_PROPERTIES,
};

/* The snapshot is chosen first, so that a wrong id stops nothing. */
static int restore(struct tool_call *call, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *updated = NULL;
    AUTO_JSON json_t *body =
        json_pack("{ss}", "currentSnapshotId", json_text(call->arguments, "snapshot"));
    if (tool_request(call, "PATCH", API_PATH("/v2/sandboxes/%s", tool_sandbox(call)), body,
                     &updated, e) < 0)
        return err_code(e);
    const char *session = json_text(json_object_get(updated, "sandbox"), "currentSessionId");
    if (tool_request(call, "POST", API_PATH("/v2/sandboxes/sessions/%s/stop", session), NULL, NULL,
                     e) < 0)
        return err_code(e);
    return request_sandbox(
        call, "GET", API_PATH("/v2/sandboxes/%s?resume=true", tool_sandbox(call)), NULL, facts, e);
}

static const struct property expose_arguments[] = {
    SANDBOX_ARGUMENT,
    {{"port", FIELD_INTEGER, 1, UINT16_MAX, .required = true},
     .description = "The port on which the server listens"},
    {{"public", .type = FIELD_FLAG},
     .description = "Let visitors in without the token that the URL otherwise holds"},
    END_OF_PROPERTIES,
};

static const struct property expose_results[] = {
    SANDBOX_RESULT,
    {{"url", FIELD_TEXT, .required = true}, .description = "Where to visit the port"},
    END_OF_PROPERTIES,
};

static void add_port(json_t *body, json_int_t port, bool is_private)
{
    json_array_append_new(json_object_get(body, "ports"), json_integer(port));
    if (is_private)
        json_array_append_new(json_object_get(body, "privatePorts"), json_integer(port));
}

/* The API replaces the whole list of ports, so two calls at once would lose one of theirs. */
static int update_ports(struct tool_call *call, json_t **updated, struct err *e)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    AUTO_JSON json_t *envelope = NULL, *body = json_pack("{s[] s[]}", "ports", "privatePorts");
    json_int_t port = json_int(call->arguments, "port");
    LOCKED(&lock);
    if (tool_find(call, &envelope, e) < 0)
        return err_code(e);
    size_t index;
    const json_t *route;
    json_array_foreach (json_object_get(envelope, "routes"), index, route) {
        if (json_int(route, "port") != port)
            add_port(body, json_int(route, "port"), json_flag(route, "private"));
    }
    add_port(body, port, !json_flag(call->arguments, "public"));
    return tool_request(call, "PATCH", API_PATH("/v2/sandboxes/%s", tool_sandbox(call)), body,
                        updated, e);
}

static int expose(struct tool_call *call, json_t **facts, struct err *e)
{
    AUTO_JSON json_t *updated = NULL;
    if (update_ports(call, &updated, e) < 0)
        return err_code(e);
    size_t index;
    const json_t *route;
    json_array_foreach (json_object_get(updated, "routes"), index, route) {
        const char *token = json_text(route, "token");
        if (json_int(route, "port") != json_int(call->arguments, "port"))
            continue;
        *facts =
            json_pack("{ss ss++}", "sandbox", tool_sandbox(call), "url", json_text(route, "url"),
                      token ? "/?firsthand_port_token=" : "/", token ? token : "");
        return 0;
    }
    return err_set(e, -EAGAIN, "another client changed the sandbox's ports; try again");
}

static const struct property delete_arguments[] = {
    SANDBOX_ARGUMENT,
    {{"deleteSnapshots", .type = FIELD_FLAG},
     .description = "Also delete its snapshots, but for those that another sandbox starts from"},
    END_OF_PROPERTIES,
};

static int delete_sandbox(struct tool_call *call, json_t **facts, struct err *e)
{
    const char *path = API_PATH("/v2/sandboxes/%s?deleteOrphanSnapshots=%s", tool_sandbox(call),
                                json_flag(call->arguments, "deleteSnapshots") ? "true" : "false");
    return request_sandbox(call, "DELETE", path, NULL, facts, e);
}

const struct tool sandbox_tools[] = {
    {"create_sandbox", "Create a sandbox",
     "Starts a new, isolated Linux machine and returns its name, which the other tools take. When "
     "its time is up it stops: its files stay, its processes end, and the next use starts it "
     "again.",
     create_arguments, sandbox_results, .run = create},
    {"list_sandboxes", "List sandboxes", "Lists the sandboxes that you can use, newest first.",
     list_arguments, list_results, list, .is_read_only = true, .is_idempotent = true},
    {"snapshot_sandbox", "Snapshot a sandbox",
     "Saves a sandbox's files as they are now, while it keeps running. Take one before a risky "
     "step, and give its id to restore_snapshot or create_sandbox.",
     only_sandbox, snapshot_results, .run = take_snapshot},
    {"fork_sandbox", "Fork a sandbox",
     "Starts a new sandbox with a copy of another's files, settings and network access, but not "
     "its processes. The two are independent from then on. Returns the new one's name.",
     only_sandbox, sandbox_results, .run = fork_sandbox},
    {"restore_snapshot", "Restore a snapshot",
     "Rolls a sandbox back: ends its processes, and starts it again with a snapshot's files in "
     "place of its own. It keeps its name, settings and ports.",
     restore_arguments, sandbox_results, restore, .is_destructive = true, .is_idempotent = true},
    {"expose_port", "Expose a port",
     "Returns a URL at which an HTTP server in a sandbox can be visited from outside. Start the "
     "server with run_command.",
     expose_arguments, expose_results, expose, .is_idempotent = true, .reaches_outside = true},
    {"delete_sandbox", "Delete a sandbox",
     "Ends a sandbox and deletes its files. Delete those that you made once you are done with "
     "them.",
     delete_arguments, sandbox_results, delete_sandbox, .is_destructive = true,
     .is_idempotent = true},
    {0},
};
