/* The commands that make and end sandboxes. */
#include "cli/fork_batch.h"
#include "cli/listing.h"
#include "client/capacity.h"
#include "client/operator.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/output.h"

static int print_new(const struct call *call, const json_t *envelope, struct err *e)
{
    AUTO_JSON json_t *record = envelope_flatten(envelope);
    if (call_has(call, "json"))
        return print_json(record, e);
    envelope_announce_routes(envelope);
    return print_line(envelope_name(envelope), e);
}

static int create_sandbox(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *settings = NULL, *envelope = NULL;
    if (settings_read(call, call->operands[0], &settings, e) < 0 ||
        settings_read_secrets(call, true, settings, e) < 0 || client_open(call, &client, e) < 0)
        return err_code(e);
    if (call_has(call, "from-disk") && json_object_set_new(settings, "processes", json_false()) < 0)
        return err_no_memory(e);
    if (tenant_create(call, client, settings, &envelope, e) < 0)
        return err_code(e);
    return print_new(call, envelope, e);
}

static int fork_sandbox(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *settings = NULL, *source = NULL, *envelope = NULL;
    if (settings_read(call, call->operands[1], &settings, e) < 0 ||
        settings_read_secrets(call, false, settings, e) < 0 || client_open(call, &client, e) < 0 ||
        tenant_find(client, call->operands[0], &source, e) < 0)
        return err_code(e);
    bool processes = call_has(call, "processes");
    if (json_object_set_new(settings, "processes", json_boolean(processes)) < 0 ||
        (envelope_is_running(source) && json_object_set_new(settings, "live", json_true()) < 0))
        return err_no_memory(e);
    if (fork_batch_is_asked_for(call))
        return fork_batch_run(call, client, settings, e);
    const char *path = API_PATH("/v2/sandboxes/%s/fork", call->operands[0]);
    struct capacity_wait wait = {.call = call};
    int result;
    do
        result = tenant_call_slow(client, "Forking", "POST", path, settings, &envelope, e);
    while (capacity_await(&wait, client, result));
    warn_of_image(envelope);
    if (processes)
        warn_of_boot(envelope);
    return result < 0 ? result : print_new(call, envelope, e);
}

static int stop_one(const struct call *call, struct client *client, const char *name,
                    json_t **record, struct err *e)
{
    AUTO_JSON json_t *envelope = NULL, *reply = NULL;
    if (tenant_find(client, name, &envelope, e) < 0 || tenant_stop(client, envelope, &reply, e) < 0)
        return err_code(e);
    *record = envelope_flatten(reply);
    return 0;
}

static int stop_as_operator(const struct call *call, struct client *unused, const char *name,
                            json_t **record, struct err *e)
{
    const char *path =
        API_PATH("/operator/projects/%s/sandboxes/%s/stop", call_value(call, "project"), name);
    return operator_call(call, "POST", path, NULL, record, e);
}

static int stop_sandboxes(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, call_has(call, "project") ? stop_as_operator : stop_one, e);
}

static int pause_one(const struct call *call, struct client *client, const char *name,
                     json_t **record, struct err *e)
{
    AUTO_JSON json_t *envelope = NULL, *reply = NULL, *body = json_pack("{sb}", "processes", true);
    if (!body)
        return err_no_memory(e);
    if (tenant_find(client, name, &envelope, e) < 0)
        return err_code(e);
    const char *path = API_PATH("/v2/sandboxes/sessions/%s/stop", envelope_session_id(envelope));
    if (tenant_call_slow(client, "Pausing", "POST", path, body, &reply, e) < 0)
        return err_wrap(e, "pausing %s", name);
    *record = envelope_flatten(reply);
    return 0;
}

static int pause_sandboxes(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, pause_one, e);
}

static int resume_one(const struct call *call, struct client *client, const char *name,
                      json_t **record, struct err *e)
{
    AUTO_JSON json_t *envelope = NULL;
    if ((call_has(call, "from-disk") ? tenant_resume_from_disk : tenant_resume)(client, name,
                                                                                &envelope, e) < 0)
        return err_code(e);
    *record = envelope_flatten(envelope);
    return 0;
}

static int resume_sandboxes(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, resume_one, e);
}

static int remove_one(const struct call *call, struct client *client, const char *name,
                      json_t **record, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    const char *path = API_PATH("/v2/sandboxes/%s?deleteOrphanSnapshots=%s", name,
                                call_has(call, "snapshots") ? "true" : "false");
    if (tenant_call_slow(client, "Removing", "DELETE", path, NULL, &reply, e) < 0)
        return suggest_listing(e, "ls");
    *record = envelope_flatten(reply);
    return 0;
}

static int remove_sandboxes(const struct call *call, struct err *e)
{
    if (call_has(call, "tag") == (call->operand_count > 0))
        return err_wrong_call(e, "give the sandboxes either by name or by --tag");
    if (call->operand_count > 0)
        return tenant_each_operand(call, remove_one, e);

    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *sandboxes = NULL, *names = json_array();
    if (client_open(call, &client, e) < 0 || listing_fetch(call, client, &sandboxes, e) < 0)
        return err_code(e);
    size_t index;
    json_t *sandbox;
    json_array_foreach (sandboxes, index, sandbox) {
        if (json_array_append(names, json_object_get(sandbox, "name")) < 0)
            return err_no_memory(e);
    }
    return tenant_each(call, client, names, remove_one, e);
}

#define FLAG_FROM_DISK FLAG("from-disk", .help = "boot, even if the snapshot holds processes")

static const struct flag create_flags[] = {
    FLAG_IMAGE, FLAG_SNAPSHOT, FLAG_FROM_DISK, FLAG_WAIT_FOR_CAPACITY, FLAG_JSON, {0}};
static const struct flag resume_flags[] = {FLAG_FROM_DISK, FLAG_JSON, {0}};
static const struct flag fork_flags[] = {
    {"processes", .help = "copy the running processes too (microVMs only)"},
    {"count", "N", .help = "make this many, all with the same files"},
    {"parallel", "N", .help = "work on this many at once (32)"},
    FLAG_WAIT_FOR_CAPACITY,
    FLAG_JSON,
    {0},
};
static const struct flag stop_flags[] = {FLAG_PROJECT, FLAG_JSON, {0}};
static const struct flag remove_flags[] = {
    FLAG_TAG_FILTER,
    {"snapshots", .help = "also delete their snapshots that no other sandbox uses"},
    FLAG_JSON,
    {0},
};

static const struct command sandbox_commands[] = {
    {
        .name = "create",
        .operands = "[NAME]",
        .summary = "Start a sandbox from an image or a snapshot, and print its name",
        .details =
            "It runs until it is stopped or times out. Its files are then kept in a snapshot,\n"
            "and the next exec or cp resumes it.",
        .flags = {create_flags, settings_flags, tenant_flags},
        .max_operands = 1,
        .run = create_sandbox,
    },
    {
        .name = "fork",
        .operands = "SOURCE [NAME] [-- COMMAND...]",
        .summary = "Start a copy of a sandbox, and print its name",
        .details =
            "The copy has the source's files as they are now, and with --processes its memory.\n"
            "A running source goes on running. Settings are copied unless a flag replaces\n"
            "them; mounts are not.\n\n"
            "With --count, the copies of a NAME are NAME-1, NAME-2 and so on. A COMMAND runs\n"
            "in each, with its number in FIRSTHAND_INDEX; the copy is then removed, or with a\n"
            "NAME stopped and kept. The status is 1 if any copy or any command failed.",
        .may_run_program = true,
        .flags = {fork_flags, settings_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 2,
        .run = fork_sandbox,
    },
    {
        .name = "stop",
        .operands = "NAME...",
        .summary = "Stop sandboxes, keeping their files",
        .details = "One that was created with --ephemeral loses its files.\n\n"
                   "With --project the operator stops a tenant's sandboxes, and no visit wakes\n"
                   "them until that tenant has resumed them.",
        .flags = {stop_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = stop_sandboxes,
    },
    {
        .name = "pause",
        .operands = "NAME...",
        .summary = "Stop microVMs, keeping their processes and files",
        .details = "The next resume, exec or cp lets the processes go on where they were.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = pause_sandboxes,
    },
    {
        .name = "resume",
        .operands = "NAME...",
        .summary = "Start stopped or paused sandboxes again",
        .flags = {resume_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = resume_sandboxes,
    },
    {
        .name = "rm",
        .operands = "[NAME...]",
        .summary = "Remove sandboxes, running or not",
        .details = "Changes since a sandbox's last snapshot are lost. Its snapshots stay, and its\n"
                   "drives are saved.",
        .flags = {remove_flags, tenant_flags},
        .max_operands = ANY_NUMBER,
        .run = remove_sandboxes,
    },
    {0},
};
REGISTER_COMMANDS(sandbox_commands);
