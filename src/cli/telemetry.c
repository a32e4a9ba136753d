/* `firsthand telemetry`: what programs in a sandbox have published. */
#include "client/tenant.h"
#include "command/output.h"

static int show_telemetry(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"name", "name", CELL_PLAIN}, {"value", "value", CELL_PLAIN}, {0}};
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL, *reply = NULL, *rows = json_array();
    if (client_open(call, &client, e) < 0 ||
        tenant_find(client, call->operands[0], &envelope, e) < 0 ||
        client_call(client, "GET",
                    API_PATH("/v2/sandboxes/sessions/%s/telemetry", envelope_session_id(envelope)),
                    NULL, &reply, e) < 0)
        return err_code(e);
    if (call_has(call, "json"))
        return print_json(reply, e);

    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(reply, "telemetry"), name, value) {
        json_t *row =
            json_pack("{ss sO s[s]}", "name", name, "value", value, "guestReported", "value");
        if (json_array_append_new(rows, row) < 0)
            return err_no_memory(e);
    }
    return print_table(columns, rows, e);
}

static const struct command telemetry_commands[] = {
    {
        .name = "telemetry",
        .operands = "NAME",
        .summary = "Show the counters that programs in a running sandbox have published",
        .details = "A program publishes one with: echo \"tests.passed 17\" > /dev/telemetry",
        .flags = {tenant_flags, json_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = show_telemetry,
    },
    {0},
};
REGISTER_COMMANDS(telemetry_commands);
