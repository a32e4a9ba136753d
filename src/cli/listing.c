#include "cli/listing.h"

#include <string.h>

#include "base/text.h"
#include "client/live_usage.h"
#include "client/operator.h"
#include "client/tenant.h"
#include "command/output.h"
#include "command/sorting.h"

enum order { BY_AGE, BY_NAME, BY_CPU }; /* as --sort lists them */

static const struct column detail_columns[] = {
    {"name", "name", CELL_PLAIN},
    {"project", "project", CELL_PLAIN},
    {"host", "host", CELL_PLAIN},
    {"status", "status", CELL_PLAIN},
    {"image", "image", CELL_PLAIN},
    {"vcpus", "vcpus", CELL_PLAIN},
    {"memory (MiB)", "memory", CELL_PLAIN},
    {"cpu time", "cpuMs", CELL_DURATION},
    {"cpu % now", "session.usage.cpuPercent", CELL_PLAIN},
    {"memory in use", "session.usage.memoryBytes", CELL_SIZE},
    {"oom kills", "session.usage.oomKills", CELL_PLAIN},
    {"oom kills", "session.oomKills", CELL_PLAIN}, /* once it has ended */
    {"persistent", "persistent", CELL_PLAIN},
    {"timeout", "timeout", CELL_DURATION},
    {"stops at", "expiresAt", CELL_TIME},
    {"network", "networkPolicy.mode", CELL_PLAIN},
    {"allowed domains", "networkPolicy.allowedDomains", CELL_PLAIN},
    {"allowed ranges", "networkPolicy.allowedCIDRs", CELL_PLAIN},
    {"denied ranges", "networkPolicy.deniedCIDRs", CELL_PLAIN},
    {"start", "start", CELL_PLAIN},
    {"ready", "ready", CELL_PLAIN},
    {"wakes on visit", "wakeOnVisit", CELL_PLAIN},
    {"stop grace", "stopGracePeriod", CELL_DURATION},
    {"snapshots kept", "keepLastSnapshots.count", CELL_PLAIN},
    {"snapshots expire", "snapshotExpiration", CELL_DURATION},
    {"mounts", "mounts", CELL_PLAIN},
    {"tags", "tags", CELL_PLAIN},
    {"created", "createdAt", CELL_TIME},
    {"snapshot", "currentSnapshotId", CELL_PLAIN},
    {"session", "session.id", CELL_PLAIN},
    {"directory", "session.cwd", CELL_PLAIN},
    {"processes restored", "session.processesRestored", CELL_PLAIN},
    {"booted because", "session.bootReason", CELL_PLAIN},
    {"stop reason", "session.stopReason", CELL_PLAIN},
    {0},
};

static bool has_tag(const json_t *sandbox, const char *pair)
{
    size_t length = strcspn(pair, "=");
    const json_t *value = json_object_getn(json_object_get(sandbox, "tags"), pair, length);
    return pair[length] ? text_equal(json_string_value(value), pair + length + 1) : value != NULL;
}

static bool has_all_tags(const struct call *call, const json_t *sandbox)
{
    const char *pair;
    for (size_t i = 0; (pair = call_value_at(call, "tag", i)); i++) {
        if (!has_tag(sandbox, pair))
            return false;
    }
    return true;
}

/* The API filters by a tag only with its value, so the tags are compared here. */
int listing_fetch(const struct call *call, struct client *client, json_t **out, struct err *e)
{
    AUTO_BUF struct buf path = {0};
    buf_add_text(&path, operator_view_is_asked_for(call) ? "/operator/sandboxes?limit=1000"
                                                         : "/v2/sandboxes?limit=50");
    query_add(&path, "project", call_value(call, "project"));
    query_add(&path, "status", call_value(call, "status"));
    if (buf_check(&path, e) < 0 || client_list(client, buf_text(&path), "sandboxes", out, e) < 0)
        return err_code(e);
    for (size_t i = json_array_size(*out); i-- > 0;) {
        if (!has_all_tags(call, json_array_get(*out, i)))
            json_array_remove(*out, i);
    }
    return 0;
}

/* A sandbox's own total counts only the sessions that have ended. `usage` may be NULL. */
static int set_cpu_time(json_t *sandbox, const json_t *usage, struct err *e)
{
    if (!usage && text_equal(json_text(sandbox, "status"), "running"))
        return 0;
    int64_t ms = json_int(sandbox, "totalActiveCpuDurationMs") + json_int(usage, "cpuMs");
    return json_object_set_new(sandbox, "cpuMs", json_integer(ms)) < 0 ? err_no_memory(e) : 0;
}

/* A list is still of use if the daemon gives no live usage, as an older one does not. */
static int add_live_usage(const struct call *call, struct client *client, json_t *sandboxes,
                          struct err *e)
{
    struct err ignored;
    AUTO_JSON json_t *sessions = NULL, *by_session = json_object();
    (void)live_usage_fetch(call, client, &sessions, &ignored);
    size_t index;
    json_t *each;
    json_array_foreach (sessions, index, each)
        json_object_set(by_session, json_text(each, "id"), json_object_get(each, "usage"));
    json_array_foreach (sandboxes, index, each) {
        json_t *usage = json_object_get(by_session, json_text(each, "currentSessionId"));
        if (usage && json_object_set(each, "usage", usage) < 0)
            return err_no_memory(e);
        if (set_cpu_time(each, usage, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int by_name(const json_t *a, const json_t *b)
{
    int order = compare_naturally(a, b, "project");
    return order ? order : compare_naturally(a, b, "name");
}

static int by_cpu(const json_t *a, const json_t *b)
{
    int order = compare_largest_first(a, b, "cpuMs");
    return order ? order : by_name(a, b);
}

static int print_list(const json_t *sandboxes, bool with_project, bool with_cpu, struct err *e)
{
    static const struct column all[] = {
        {"project", "project", CELL_PLAIN},   {"name", "name", CELL_PLAIN},
        {"status", "status", CELL_PLAIN},     {"image", "image", CELL_PLAIN},
        {"vcpus", "vcpus", CELL_PLAIN},       {"memory (mib)", "memory", CELL_PLAIN},
        {"cpu time", "cpuMs", CELL_DURATION}, {"created", "createdAt", CELL_TIME},
        {"tags", "tags", CELL_PLAIN},
    };
    struct column shown[COUNT_OF(all) + 1] = {0};
    for (size_t i = !with_project, count = 0; i < COUNT_OF(all); i++) {
        if (with_cpu || !text_equal(all[i].key, "cpuMs"))
            shown[count++] = all[i];
    }
    return print_table(shown, sandboxes, e);
}

/* Programs rely on the order and the columns that a pipe gets, so only a terminal gets others. */
static int list_sandboxes(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *sandboxes = NULL;
    bool as_json = call_has(call, "json"), for_person = isatty(STDOUT_FILENO) && !as_json;
    size_t order = for_person ? BY_NAME : BY_AGE, status;
    if (call_choice(call, "sort", &order, e) < 0 || call_choice(call, "status", &status, e) < 0 ||
        client_open_for_view(call, &client, e) < 0 ||
        listing_fetch(call, client, &sandboxes, e) < 0)
        return err_code(e);
    bool with_cpu = for_person || order == BY_CPU || operator_view_is_asked_for(call);
    if (((with_cpu || as_json) && add_live_usage(call, client, sandboxes, e) < 0) ||
        (order != BY_AGE && sort_rows(sandboxes, order == BY_CPU ? by_cpu : by_name, e) < 0) ||
        (as_json ? print_json(sandboxes, e)
                 : print_list(sandboxes, call_has(call, "all-projects"), with_cpu, e)) < 0)
        return err_code(e);
    operator_hint_at_other_projects(call, client);
    return 0;
}

static int find_sandbox(const struct call *call, struct client *client, json_t **envelope,
                        struct err *e)
{
    const char *project = call_value(call, "project"), *name = call->operands[0];
    if (!project)
        return tenant_find_with_usage(client, name, envelope, e);
    return client_call(client, "GET", API_PATH("/operator/projects/%s/sandboxes/%s", project, name),
                       NULL, envelope, e);
}

static int show_sandbox(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL;
    if (client_open_for_view(call, &client, e) < 0 || find_sandbox(call, client, &envelope, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *record = envelope_flatten(envelope);
    if (set_cpu_time(record, json_object_get(json_object_get(envelope, "session"), "usage"), e) < 0)
        return err_code(e);
    if (!call_has(call, "json"))
        envelope_announce_routes(envelope);
    return print_result(call, detail_columns, record, e);
}

static const struct flag list_flags[] = {
    FLAG_TAG_FILTER,
    {"status", "running|stopping|stopped", .help = "only those with this status"},
    {"sort", "created|name|cpu", .help = "newest first, by name, or most CPU time first"},
    FLAG_PROJECT,
    FLAG_ALL_PROJECTS,
    FLAG_JSON,
    {0},
};
static const struct flag show_flags[] = {FLAG_PROJECT, FLAG_JSON, {0}};

static const struct command listing_commands[] = {
    {
        .name = "ls",
        .summary = "List sandboxes",
        .details =
            "A terminal gets them by name, with box-2 before box-10, and with their CPU time.\n"
            "A pipe and --json get the newest first.",
        .flags = {list_flags, tenant_flags},
        .run = list_sandboxes,
    },
    {
        .name = "show",
        .operands = "NAME",
        .summary = "Show a sandbox's settings and state",
        .flags = {show_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = show_sandbox,
    },
    {0},
};
REGISTER_COMMANDS(listing_commands);
