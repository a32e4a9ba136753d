/* firsthand drive create | ls | fork | rm */
#include "base/units.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/output.h"

#define DRIVE "/v1/drives/%s"

static const struct column list_columns[] = {
    {"name", "name", CELL_PLAIN},
    {"size", "sizeBytes", CELL_SIZE},
    {"max size", "maxSizeBytes", CELL_SIZE},
    {"attached to", "currentSandboxName", CELL_PLAIN},
    {"created", "createdAt", CELL_TIME},
    {"updated", "updatedAt", CELL_TIME},
    {0},
};

static int post_and_print(const struct call *call, const char *path, const json_t *body,
                          struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL;
    if (client_open(call, &client, e) < 0 || client_call(client, "POST", path, body, &reply, e) < 0)
        return suggest_listing(e, "drive ls");
    const json_t *drive = json_object_get(reply, "drive");
    return call_has(call, "json") ? print_json(drive, e) : print_line(json_text(drive, "name"), e);
}

static int create_drive(const struct call *call, struct err *e)
{
    const char *size = call_value(call, "size");
    uint64_t bytes = 0;
    if (size && size_parse(size, &bytes, e) < 0)
        return err_wrong_call(e, "--size: %s", e->text);
    /* A size such as 1.1G is no whole number of pages, and the size is only a ceiling. */
    bytes -= bytes % (4 * KIB);
    AUTO_JSON json_t *body =
        size ? json_pack("{sI}", "maxSizeBytes", (json_int_t)bytes) : json_object();
    if (!body)
        return err_no_memory(e);
    return post_and_print(call, API_PATH(DRIVE, call->operands[0]), body, e);
}

static int fork_drive(const struct call *call, struct err *e)
{
    json_t *name;
    if (argument_to_json(call->operands[1], "the name", &name, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *body = json_pack("{so}", "name", name);
    if (!body)
        return err_no_memory(e);
    return post_and_print(call, API_PATH(DRIVE "/fork", call->operands[0]), body, e);
}

static int list_drives(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *drives = NULL;
    if (client_open(call, &client, e) < 0 ||
        client_list(client, "/v1/drives?limit=200", "drives", &drives, e) < 0)
        return err_code(e);
    return print_result(call, list_columns, drives, e);
}

static int remove_one(const struct call *call, struct client *client, const char *name,
                      json_t **record, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (client_call(client, "DELETE", API_PATH(DRIVE, name), NULL, &reply, e) < 0)
        return suggest_listing(e, "drive ls");
    *record = json_incref(json_object_get(reply, "drive"));
    return 0;
}

static int remove_drives(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, remove_one, e);
}

static const struct flag create_flags[] = {
    {"size", "SIZE", .help = "the most that it can hold, from 64M to 4T (1T)"},
    FLAG_JSON,
    {0},
};

static const struct command drive_commands[] = {
    {
        .name = "drive create",
        .operands = "NAME",
        .summary = "Make an empty drive unless it exists, and print its name",
        .details = "A drive outlives the sandboxes that mount it with --mount NAME:PATH. One at a\n"
                   "time may write to it, and any number may mount its last saved state with\n"
                   "--mount NAME:PATH:ro. Only what is written to it takes space.",
        .flags = {create_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = create_drive,
    },
    {
        .name = "drive ls",
        .summary = "List drives, newest first",
        .flags = {json_flags, tenant_flags},
        .run = list_drives,
    },
    {
        .name = "drive fork",
        .operands = "SOURCE NAME",
        .summary = "Make a copy of a drive, and print its name",
        .details =
            "The copy has the source's last saved state, so stop the sandbox that writes to\n"
            "it first. The two share their blocks until they differ.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = fork_drive,
    },
    {
        .name = "drive rm",
        .operands = "NAME...",
        .summary = "Remove drives and their files",
        .details =
            "A drive that a running sandbox may write to is refused. Sandboxes that have it\n"
            "read-only keep their view until they stop.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = remove_drives,
    },
    {0},
};
REGISTER_COMMANDS(drive_commands);
