/* `firsthand console`. */
#include <unistd.h>

#include "client/operator.h"

static int call_as_operator(const struct call *call, const char *method, const json_t *body,
                            json_t **reply, struct err *e)
{
    const char *project = call_value(call, "project");
    if (project && call_has(call, "admin"))
        return err_wrong_call(e, "--admin shows all projects, so it takes no --project");
    if (call_value_at(call, "url", 0) || call_value_at(call, "token", 0))
        return err_wrong_call(e, "--admin, --project and --revoke are the operator's, on the "
                                 "daemon's own machine, so they take no --url or --token");
    const char *path =
        API_PATH("/operator/projects/%s/console/links", project ? project : "default");
    return operator_call(call, method, call_has(call, "admin") ? "/operator/console/links" : path,
                         body, reply, e);
}

static int ask_for_link(const struct call *call, json_t **reply, struct err *e)
{
    AUTO_JSON json_t *body = json_pack("{sb}", "readOnly", call_has(call, "read-only"));
    AUTO_CLIENT struct client *client = NULL;
    if (call_has(call, "project") || call_has(call, "admin"))
        return call_as_operator(call, "POST", body, reply, e);
    if (client_open(call, &client, e) < 0)
        return err_code(e);
    return client_call(client, "POST", "/v1/console/links", body, reply, e);
}

static int print_link(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (ask_for_link(call, &reply, e) < 0)
        return err_code(e);
    if (call_has(call, "json"))
        return print_json(reply, e);
    if (isatty(STDERR_FILENO))
        print_notice("open this link in a browser; it signs in once, within 5 minutes");
    return print_line(json_text(reply, "url"), e);
}

static int revoke_links(const struct call *call, struct err *e)
{
    static const struct column columns[] = {{"links and sign-ins ended", "ended", CELL_PLAIN}, {0}};
    AUTO_JSON json_t *reply = NULL;
    if (call_has(call, "read-only"))
        return err_wrong_call(e, "--revoke ends every sign-in, so it takes no --read-only");
    /* Someone with a token in the environment would not mean the project `default`. */
    if (call_has(call, "token") && !call_has(call, "project") && !call_has(call, "admin"))
        return err_wrong_call(e, "--revoke is the operator's, and ignores a token; give --project");
    if (call_as_operator(call, "DELETE", NULL, &reply, e) < 0)
        return err_code(e);
    return print_result(call, columns, reply, e);
}

static int run_console(const struct call *call, struct err *e)
{
    return call_has(call, "revoke") ? revoke_links(call, e) : print_link(call, e);
}

static const struct flag console_flags[] = {
    {"read-only", .help = "let the console change nothing"},
    {"project", "NAME", .help = "as the operator, open this project"},
    {"admin", .help = "as the operator, open all projects and hosts, on the admin listener"},
    {"revoke", .help = "as the operator, end all of that console's links and sign-ins instead"},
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
        .run = run_console,
    },
    {0},
};
REGISTER_COMMANDS(console_commands);
