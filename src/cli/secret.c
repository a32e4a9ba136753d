/* firsthand secret set | ls | rm */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/output.h"

#define SECRET "/v1/secrets/%s"
#define MAX_INPUT (64 << 10)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

static const struct column columns[] = {
    {"name", "name", CELL_PLAIN},
    {"domains", "domains", CELL_PLAIN},
    {"header", "header", CELL_PLAIN},
    {"updated", "updatedAt", CELL_TIME},
    {0},
};

static int read_input(const struct call *call, struct buf *out, struct err *e)
{
    const char *variable = call_value(call, "from-env");
    const char *value = variable               ? getenv(variable)
                        : isatty(STDIN_FILENO) ? getpass("Value (not shown): ")
                                               : NULL;
    if (variable && !value)
        return err_wrong_call(e, "--from-env: the variable %s is not set", variable);
    if (!value)
        return file_read_fd(STDIN_FILENO, MAX_INPUT, out, e) < 0 ? err_wrap(e, "the value") : 0;
    buf_add_text(out, value);
    return buf_check(out, e);
}

/* No header can carry the space around a value, such as the line end that an editor adds. */
static int read_value(const struct call *call, json_t *body, struct err *e)
{
    AUTO_BUF struct buf input = {0};
    if (read_input(call, &input, e) < 0)
        return err_code(e);
    const char *text = buf_text(&input), *unmarked = text_after(text, BYTE_ORDER_MARK);
    if (strlen(text) != input.length || !text_is_utf8(text, input.length))
        return err_set(e, -EILSEQ, "the value is not UTF-8 text; save the file as UTF-8");
    text = unmarked ? unmarked : text;
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(SPACE, text[length - 1]))
        length--;
    if (length == 0)
        return err_wrong_call(e,
                              "the value is empty; give it on standard input, or with --from-env");
    return json_object_set_new(body, "value", json_stringn(text, length)) < 0 ? err_no_memory(e)
                                                                              : 0;
}

static int set_secret(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *body = json_object(), *reply = NULL;
    if (!call_has(call, "domain"))
        return err_wrong_call(e, "say with --domain where the secret may go");
    if (settings_read_list(call, "domain", body, "domains", e) < 0 ||
        settings_read_text(call, "header", body, "header", e) < 0 ||
        settings_read_text(call, "prefix", body, "prefix", e) < 0 ||
        settings_read_text(call, "user", body, "username", e) < 0 ||
        client_open(call, &client, e) < 0 || read_value(call, body, e) < 0 ||
        client_call(client, "PUT", API_PATH(SECRET, call->operands[0]), body, &reply, e) < 0)
        return err_code(e);
    const json_t *secret = json_object_get(reply, "secret");
    return call_has(call, "json") ? print_json(secret, e)
                                  : print_line(json_text(secret, "name"), e);
}

static int list_secrets(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *secrets = NULL;
    if (client_open(call, &client, e) < 0 ||
        client_list(client, "/v1/secrets?limit=200", "secrets", &secrets, e) < 0)
        return err_code(e);
    return print_result(call, columns, secrets, e);
}

static int remove_one(const struct call *call, struct client *client, const char *name,
                      json_t **record, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (client_call(client, "DELETE", API_PATH(SECRET, name), NULL, &reply, e) < 0)
        return suggest_listing(e, "secret ls");
    *record = json_incref(json_object_get(reply, "secret"));
    return 0;
}

static int remove_secrets(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, remove_one, e);
}

static const struct flag set_flags[] = {
    {"domain", "DOMAIN", .help = "where it may go, such as api.openai.com (repeatable)",
     .repeatable = true},
    {"header", "NAME", .help = "the header that carries it (Authorization)"},
    {"prefix", "TEXT", .help = "what goes before it ('Bearer ' in Authorization)"},
    {"user", "NAME", .help = "send it as this user's password, as git does"},
    {"from-env", "VARIABLE", .help = "take the value from this variable"},
    FLAG_JSON,
    {0},
};

static const struct command secret_commands[] = {
    {
        .name = "secret set",
        .operands = "NAME",
        .summary = "Store a value that sandboxes can use and nobody can read",
        .details =
            "The value comes from standard input. A sandbox that is made with --secret NAME\n"
            "has it added, outside the guest, to its HTTPS requests for the domains. Setting\n"
            "it again reaches sandboxes that are running.",
        .flags = {set_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = set_secret,
    },
    {
        .name = "secret ls",
        .summary = "List secrets and where they may go, newest first",
        .flags = {json_flags, tenant_flags},
        .run = list_secrets,
    },
    {
        .name = "secret rm",
        .operands = "NAME...",
        .summary = "Remove secrets, from running sandboxes too",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = remove_secrets,
    },
    {0},
};
REGISTER_COMMANDS(secret_commands);
