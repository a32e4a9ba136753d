/* `firsthand project`, and a tenant's own view of it: `usage` and `activity`. */
#include <stdio.h>

#include "base/text.h"
#include "cli/metering.h"
#include "client/operator.h"
#include "project/quota.h"

#define PROJECT_PATH "/operator/projects/%s"

static const struct flag create_flags[] = {
    {"opaque", .help = "make a token that is not shaped like a JWT"},
    {0},
};

static const struct flag remove_flags[] = {
    {"yes", .help = "confirm that its snapshots are to be destroyed"},
    {0},
};

static const struct flag activity_flags[] = {
    {"limit", "N", .help = "how many of the latest entries to show, up to 1000 (50)"},
    {0},
};

#define QUOTA_FLAG(id, key, flag, what, in_bytes, by_default)                                      \
    {flag, (in_bytes) ? "SIZE" : "N", .help = "limit " what},
static const struct flag limit_flags[] = {QUOTAS(QUOTA_FLAG){0}};

static int read_limit(const char *text, const struct quota_kind *kind, json_t *limits,
                      struct err *e)
{
    uint64_t value = 0;
    bool reset = text_equal(text, "default");
    if (!reset && (kind->in_bytes ? size_parse(text, &value, e) < 0
                                  : !text_to_u64(text, &value) || value > INT64_MAX))
        return err_wrong_call(e, "--%s takes %s, or \"default\"", kind->flag,
                              kind->in_bytes ? "a size such as 20G" : "a whole number");
    json_object_set_new(limits, kind->key, reset ? json_null() : json_integer((json_int_t)value));
    return 0;
}

static int read_limits(const struct call *call, json_t *limits, struct err *e)
{
    for (size_t i = 0; i < QUOTA_COUNT; i++) {
        const char *text = call_value(call, quota_kinds[i].flag);
        if (text && read_limit(text, &quota_kinds[i], limits, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int print_quotas(const struct call *call, const json_t *project, struct err *e)
{
    static const struct column identity[] = {{"name", "name", CELL_PLAIN},
                                             {"id", "id", CELL_PLAIN},
                                             {"team", "teamId", CELL_PLAIN},
                                             {0}};
    static const struct column columns[] = {{"quota", "flag", CELL_PLAIN},
                                            {"used", "used", CELL_PLAIN},
                                            {"limit", "limit", CELL_PLAIN},
                                            {"of", "what", CELL_PLAIN},
                                            {0}};
    if (call_has(call, "json"))
        return print_json(project, e);
    AUTO_JSON json_t *rows = json_array();
    const json_t *limits = json_object_get(project, "limits");
    const json_t *usage = json_object_get(project, "usage");
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        const struct quota_kind *kind = &quota_kinds[quota];
        char used[UNITS_TEXT_SIZE], limit[UNITS_TEXT_SIZE];
        quota_format(used, quota, json_int(usage, kind->key));
        quota_format(limit, quota, json_int(limits, kind->key));
        json_array_append_new(rows, json_pack("{ss ss* ss ss}", "flag", kind->flag, "used",
                                              json_object_get(usage, kind->key) ? used : NULL,
                                              "limit", limit, "what", kind->what));
    }
    if (print_fields(identity, project, e) < 0)
        return err_code(e);
    putchar('\n');
    return print_table(columns, rows, e);
}

static int create(const struct call *call, struct err *e)
{
    static const struct column columns[] = {{"name", "name", CELL_PLAIN},
                                            {"id", "id", CELL_PLAIN},
                                            {"team", "teamId", CELL_PLAIN},
                                            {"token", "token", CELL_PLAIN},
                                            {0}};
    AUTO_JSON json_t *body = json_pack("{so sb s{}}", "name", json_string_of(call->operands[0]),
                                       "opaque", call_has(call, "opaque"), "limits");
    if (read_limits(call, json_object_get(body, "limits"), e) < 0)
        return err_code(e);
    return operator_print_call(call, "POST", "/operator/projects", body, columns, e);
}

static int list(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"name", "name", CELL_PLAIN},           {"id", "id", CELL_PLAIN},
        {"sandboxes", "sandboxes", CELL_PLAIN}, {"stored", "storedBytes", CELL_SIZE},
        {"created", "createdAt", CELL_TIME},    {0}};
    return operator_print_list(call, "/operator/projects?sortOrder=asc&limit=1000", "projects",
                               columns, e);
}

static int show(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (operator_call(call, "GET", API_PATH(PROJECT_PATH, call->operands[0]), NULL, &reply, e) < 0)
        return err_code(e);
    return print_quotas(call, reply, e);
}

static int set(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    AUTO_JSON json_t *body = json_pack("{s{}}", "limits");
    if (read_limits(call, json_object_get(body, "limits"), e) < 0)
        return err_code(e);
    if (json_object_size(json_object_get(body, "limits")) == 0)
        return err_wrong_call(e, "name a limit to set, such as --sandboxes 50");
    if (operator_call(call, "PATCH", API_PATH(PROJECT_PATH, call->operands[0]), body, &reply, e) <
        0)
        return err_code(e);
    return print_quotas(call, reply, e);
}

static int remove_project(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (!call_has(call, "yes"))
        return err_wrong_call(e, "this destroys the project's key, and with it every snapshot; "
                                 "add --yes to go ahead");
    if (operator_call(call, "DELETE", API_PATH(PROJECT_PATH, call->operands[0]), NULL, &reply, e) <
        0)
        return err_code(e);
    return call_has(call, "json") ? print_json(reply, e) : print_line(json_text(reply, "name"), e);
}

static int tenant_get(const struct call *call, const char *path, json_t **reply, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    return client_open(call, &client, e) < 0 ? err_code(e)
                                             : client_call(client, "GET", path, NULL, reply, e);
}

static int show_usage(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (metering_is_asked_for(call))
        return metering_show(call, e);
    return tenant_get(call, "/v1/project", &reply, e) < 0 ? err_code(e)
                                                          : print_quotas(call, reply, e);
}

static int show_activity(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"time", "at", CELL_TIME},        {"actor", "actor", CELL_PLAIN},
        {"action", "action", CELL_PLAIN}, {"object", "object", CELL_PLAIN},
        {"times", "times", CELL_PLAIN},   {0}};
    AUTO_JSON json_t *reply = NULL;
    const char *limit = call_has(call, "limit") ? call_value(call, "limit") : "50";
    if (tenant_get(call, API_PATH("/v1/activity?limit=%s", limit), &reply, e) < 0)
        return err_code(e);
    return print_result(call, columns, json_object_get(reply, "activity"), e);
}

#define ONE_NAME .operands = "NAME", .min_operands = 1, .max_operands = 1

static const struct command project_commands[] = {
    {"project create", ONE_NAME, .summary = "Make a project and its first token",
     .details = "The token is shown only now. `firsthand token create` makes more.",
     .flags = {create_flags, limit_flags, operator_json_flags}, .run = create},
    {"project ls", .summary = "List the projects", .flags = {operator_json_flags}, .run = list},
    {"project show", ONE_NAME, .summary = "Show a project's usage and limits",
     .flags = {operator_json_flags}, .run = show},
    {"project set", ONE_NAME, .summary = "Set a project's limits",
     .details = "The value \"default\" takes a limit back. What already runs is not stopped.",
     .flags = {limit_flags, operator_json_flags}, .run = set},
    {"project rm", ONE_NAME, .summary = "Delete a project, and destroy its data key",
     .flags = {remove_flags, operator_json_flags}, .run = remove_project},
    {"usage", .summary = "Show your project's usage and limits, or what it used over a span",
     .details = "With a span, a tag, an interval, --csv or an operator's flag it shows the\n"
                "metering, by default for this month. A TIME is in UTC, such as 2027-01-02 or\n"
                "2027-01-02T10:00Z. The host measured every figure.",
     .flags = {metering_flags, tenant_flags, json_flags}, .run = show_usage},
    {"activity", .summary = "Show who did what in your project",
     .flags = {activity_flags, tenant_flags, json_flags}, .run = show_activity},
    {0},
};
REGISTER_COMMANDS(project_commands);
