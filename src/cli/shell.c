/* `firsthand shell`: a terminal in a sandbox. */
#include "client/remote_command.h"
#include "client/tenant.h"
#include "client/terminal.h"

#define BEST_SHELL "command -v bash >/dev/null && exec bash || exec sh"

static int describe_start(const struct call *call, json_t **out, struct err *e)
{
    char *best_shell[] = {"sh", "-c", BEST_SHELL, NULL};
    struct call whole = *call;
    if (!call->program || !call->program[0])
        whole.program = best_shell;
    if (remote_command_read(&whole, out, e) < 0)
        return err_code(e);
    json_object_del(*out, "wait");
    json_object_del(*out, "logs");
    json_t *env = json_array();
    if (getenv("TERM"))
        json_array_append_new(env, json_sprintf("TERM=%s", getenv("TERM")));
    if (json_object_update_new(*out, json_pack("{ss so}", "type", "start", "env", env)) < 0)
        return err_no_memory(e);
    return 0;
}

static int open_shell(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL, *socket_client = NULL;
    AUTO_JSON json_t *start = NULL, *envelope = NULL, *grant = NULL;
    if (describe_start(call, &start, e) < 0 || client_open(call, &client, e) < 0 ||
        tenant_resume(client, call->operands[0], &envelope, e) < 0)
        return err_code(e);
    const char *session = envelope_session_id(envelope);
    if (client_call(client, "POST", API_PATH("/v2/sandboxes/sessions/%s/interactive", session),
                    NULL, &grant, e) < 0 ||
        client_clone(client, &socket_client, e) < 0)
        return err_code(e);
    /* The reply's URL is not used, since this client may be on the operator's socket. */
    const char *path = API_PATH("/v2/sandboxes/sessions/%s/interactive/socket?token=%s", session,
                                json_text(grant, "token"));
    return terminal_attach(socket_client, path, start, e);
}

static const struct flag shell_flags[] = {FLAG_WORKDIR, FLAG_SUDO, {0}};

static const struct command shell_commands[] = {
    {
        .name = "shell",
        .operands = "NAME [-- COMMAND...]",
        .summary = "Open a terminal in a sandbox, resuming it if need be",
        .details = "Runs bash, or sh where the image has no bash. The output and the exit status\n"
                   "are the guest's word, and the output reaches your terminal as it is. The\n"
                   "sandbox's timeout is not extended.",
        .flags = {shell_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .runs_program = true,
        .run = open_shell,
    },
    {0},
};
REGISTER_COMMANDS(shell_commands);
