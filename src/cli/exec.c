/* The commands that run a program in a sandbox. */
#include "cli/clean_run.h"
#include "client/capacity.h"
#include "client/command_ending.h"
#include "client/remote_command.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "command/progress.h"

static int detach(const struct call *call, struct client *client, const json_t *envelope,
                  json_t *request, struct err *e)
{
    AUTO_JSON json_t *record = NULL;
    if (remote_command_detach(client, envelope_session_id(envelope), request, &record, e) < 0)
        return command_failure_status(client, e);
    return call_has(call, "json") ? print_json(record, e) : print_line(json_text(record, "id"), e);
}

static int exec_command(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *request = NULL, *envelope = NULL;
    if (remote_command_read(call, &request, e) < 0 || settings_read_env(call, request, e) < 0 ||
        settings_read_duration(call, "timeout", request, "timeout", e) < 0 ||
        client_open(call, &client, e) < 0 ||
        tenant_resume(client, call->operands[0], &envelope, e) < 0)
        return err_code(e);
    if (call_has(call, "detach"))
        return detach(call, client, envelope, request, e);
    interrupt_catch();
    return remote_command_run(call, client, envelope, request, e);
}

static int run_in_new_sandbox(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *request = NULL, *settings = NULL, *envelope = NULL;
    const char *name = call->operands[0];
    if (clean_run_is_asked_for(call))
        return clean_run(call, e);
    if (remote_command_read(call, &request, e) < 0 || settings_read(call, name, &settings, e) < 0 ||
        settings_read_secrets(call, true, settings, e) < 0 || client_open(call, &client, e) < 0)
        return err_code(e);
    if (!name && json_object_set_new(settings, "persistent", json_false()) < 0)
        return err_no_memory(e);

    interrupt_catch();
    if (tenant_create(call, client, settings, &envelope, e) < 0)
        return interrupt_status() ? interrupt_status() : err_code(e);
    envelope_announce_routes(envelope);
    int status = remote_command_run(call, client, envelope, request, e);
    struct err later;
    AUTO_PROGRESS struct progress *progress =
        progress_start(name ? "Stopping" : "Removing", PROGRESS_TIME, 0);
    if (tenant_stop_or_remove(client, envelope, name != NULL, status < 0 ? &later : e) < 0)
        return err_code(e);
    return status;
}

static const struct flag exec_flags[] = {
    FLAG_WORKDIR,
    FLAG_SUDO,
    {"env", "KEY=VALUE", .help = "set a variable (repeatable)", .repeatable = true, .letter = 'e'},
    {"timeout", "DURATION", .help = "kill it after this long, such as 30s"},
    {"detach", .help = "only start it, with no input, and print its id", .letter = 'd'},
    FLAG_JSON,
    {0},
};
static const struct flag run_flags[] = {
    FLAG_IMAGE,
    FLAG_SNAPSHOT,
    {"copy-from", "ID:PATH[:TARGET]", .help = "take this path from that snapshot (repeatable)",
     .repeatable = true},
    {"output", "PATH[:FILE]", .help = "fetch this afterwards; a directory as a tar (repeatable)",
     .repeatable = true},
    FLAG_EXCLUDE,
    {"digests", .help = "put digests of the output and of those files in the receipt"},
    {"receipt", "FILE", .help = "write a clean run's signed receipt there"},
    {"input", "FILE", .help = "a clean run's standard input; - for ours"},
    FLAG_WORKDIR,
    FLAG_SUDO,
    FLAG_WAIT_FOR_CAPACITY,
    FLAG_JSON,
    {0},
};

#define ABOUT_STATUS                                                                               \
    "Piped input and Ctrl-C are passed on; a second Ctrl-C kills the command. The\n"               \
    "output and the exit status are the guest's word. The status is 125 if Firsthand\n"            \
    "itself failed, and 127 if there is no such program."

static const struct command exec_commands[] = {
    {
        .name = "exec",
        .operands = "NAME -- COMMAND...",
        .summary = "Run a command in a sandbox, resuming it if need be",
        .details = ABOUT_STATUS
        "\n\nAfter --detach, `firsthand ps` and `firsthand logs` show how it goes.",
        .flags = {exec_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .runs_program = true,
        .run = exec_command,
    },
    {
        .name = "run",
        .operands = "[NAME] -- COMMAND...",
        .summary = "Run a command in a new sandbox",
        .details =
            "Afterwards the sandbox is removed; with a NAME it is stopped and "
            "kept.\n\n" ABOUT_STATUS "\n\n"
            "With --copy-from, --output, --receipt or --input it is a clean run: only the\n"
            "named paths come from other snapshots, nothing else can reach the sandbox,\n"
            "--timeout bounds the command, and the host signs a receipt. Ctrl-C ends such a\n"
            "run at once.",
        .flags = {run_flags, settings_flags, tenant_flags},
        .max_operands = 1,
        .runs_program = true,
        .run = run_in_new_sandbox,
    },
    {0},
};
REGISTER_COMMANDS(exec_commands);
