/* `firsthand network log`: what a sandbox has looked up, been refused, and had rules act on. */
#include "client/tenant.h"
#include "command/output.h"

/* Returns the event as a row, with all that the guest chose in one cell. */
static json_t *row_of(json_t *event)
{
    AUTO_BUF struct buf target = {0};
    const char *method = json_text(event, "method"), *name = json_text(event, "name"),
               *address = json_text(event, "address"), *path = json_text(event, "path");
    const char *lead = method ? method : json_text(event, "protocol");
    buf_format(&target, "%s%s%s", lead ? lead : "", lead ? " " : "",
               name      ? name
               : address ? address
                         : "");
    if (json_int(event, "port"))
        buf_format(&target, ":%d%s", (int)json_int(event, "port"), path ? path : "");
    json_t *note = json_object_get(event, json_text(event, "reason") ? "reason" : "secrets");
    AUTO_JSON json_t *row = json_pack("{ss sO* s[s]}", "target", buf_text(&target), "note", note,
                                      "guestReported", "target");
    return json_object_update_missing(row, event) < 0 ? NULL : TAKE(row);
}

static int show_network_log(const struct call *call, struct err *e)
{
    static const struct column columns[] = {{"time", "at", CELL_TIME},
                                            {"type", "type", CELL_PLAIN},
                                            {"outcome", "outcome", CELL_PLAIN},
                                            {"status", "status", CELL_PLAIN},
                                            {"target", "target", CELL_PLAIN},
                                            {"note", "note", CELL_PLAIN},
                                            {0}};
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL, *reply = NULL, *rows = json_array();
    if (client_open(call, &client, e) < 0 ||
        tenant_find(client, call->operands[0], &envelope, e) < 0 ||
        client_call(
            client, "GET",
            API_PATH("/v2/sandboxes/sessions/%s/network-log", envelope_session_id(envelope)), NULL,
            &reply, e) < 0)
        return err_code(e);
    if (call_has(call, "json"))
        return print_json(reply, e);

    size_t i;
    json_t *event;
    json_array_foreach (json_object_get(reply, "events"), i, event) {
        if (json_array_append_new(rows, row_of(event)) < 0)
            return err_no_memory(e);
    }
    if (json_flag(reply, "truncated"))
        print_notice("there were more events than the log holds");
    return print_table(columns, rows, e);
}

static const struct command network_log_commands[] = {
    {
        .name = "network log",
        .operands = "NAME",
        .summary = "Show what a sandbox has looked up, been refused, and had rules act on",
        .details = "It covers the sandbox's latest session, running or stopped.",
        .flags = {tenant_flags, json_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = show_network_log,
    },
    {0},
};
REGISTER_COMMANDS(network_log_commands);
