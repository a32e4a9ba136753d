/* `firsthand console`. */
#include <unistd.h>

#include "client/operator.h"

static int ask_for_link(const struct call *call, const json_t *body, json_t **reply, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    const char *project = call_value(call, "project");
    if (project && call_has(call, "admin"))
        return err_wrong_call(e, "--admin shows all projects, so it takes no --project");
    if (!project && !call_has(call, "admin"))
        return client_open(call, &client, e) < 0
                   ? err_code(e)
                   : client_call(client, "POST", "/v1/console/links", body, reply, e);
    if (call_value_at(call, "url", 0) || call_value_at(call, "token", 0))
        return err_wrong_call(e, "--admin and --project are the operator's, on the daemon's own "
                                 "machine, so they take no --url or --token");
    return operator_call(call, "POST",
                         project ? API_PATH("/operator/projects/%s/console/links", project)
                                 : "/operator/console/links",
                         body, reply, e);
}

static int print_link(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *body = json_pack("{sb}", "readOnly", call_has(call, "read-only"));
    AUTO_JSON json_t *reply = NULL;
    if (ask_for_link(call, body, &reply, e) < 0)
        return err_code(e);
    if (call_has(call, "json"))
        return print_json(reply, e);
    if (isatty(STDERR_FILENO))
        print_notice("open this link in a browser; it signs in once, within 5 minutes");
    return print_line(json_text(reply, "url"), e);
}

static const struct flag console_flags[] = {
    {"read-only", .help = "let the console change nothing"},
    {"project", "NAME", .help = "as the operator, open this project"},
    {"admin", .help = "as the operator, open all projects and hosts, on the admin listener"},
    {0},
};

static const struct command console_commands[] = {
    {
        .name = "console",
        .summary = "Print a link that signs in to the web console",
        .details =
            "The link works once, within 5 minutes. The browser's tab then has the rights of\n"
            "your token for 12 hours, or until you sign out or the token is revoked.",
        .flags = {console_flags, tenant_flags, json_flags},
        .run = print_link,
    },
    {0},
};
REGISTER_COMMANDS(console_commands);
