/* `firsthand token` and `firsthand key`. */
#include <string.h>

#include "base/id.h"
#include "base/units.h"
#include "client/operator.h"

#define TOKENS_PATH "/operator/projects/%s/tokens"

static const struct flag create_flags[] = {
    {"label", "TEXT", .help = "what the token is for"},
    {"expires-in", "TIME", .help = "how long it works, such as 12h or 30d (for ever)"},
    {"read-only", .help = "allow only calls that change nothing"},
    {"sandbox", "NAME", .help = "limit it to this sandbox, which must exist"},
    {"tag", "K=V", .help = "limit it to the sandboxes with this tag", .repeatable = true},
    {"opaque", .help = "make one that is not shaped like a JWT"},
    {"e2b", .help = "spell it as E2B's clients expect an API key"},
    {0},
};

/* The token's text is the first column, so that a list can leave it out. */
static const struct column token_columns[] = {
    {"token", "token", CELL_PLAIN},      {"id", "id", CELL_PLAIN},
    {"label", "label", CELL_PLAIN},      {"read-only", "readOnly", CELL_PLAIN},
    {"created", "createdAt", CELL_TIME}, {"expires", "expiresAt", CELL_TIME},
    {"revoked", "revokedAt", CELL_TIME}, {"sandbox", "sandbox", CELL_PLAIN},
    {"tag", "tag", CELL_PLAIN},          {0},
};

/* A scope that cannot be sent is an error, since without it the token would reach everything. */
static int read_scope(const struct call *call, json_t *body, struct err *e)
{
    const char *sandbox = call_value(call, "sandbox"), *tag = call_value(call, "tag");
    if (sandbox &&
        (!name_is_valid(sandbox) || json_object_set_new(body, "sandbox", json_string(sandbox)) < 0))
        return err_wrong_call(e, "--sandbox takes the name of a sandbox");
    if (!tag)
        return 0;
    size_t length = strcspn(tag, "=:");
    if (length == 0 || tag[length] != '=' || call_value_at(call, "tag", 1) ||
        json_object_set_new(body, "tag",
                            json_sprintf("%.*s:%s", (int)length, tag, tag + length + 1)) < 0)
        return err_wrong_call(e, "--tag takes one NAME=VALUE in UTF-8, with no ':' in the name");
    return 0;
}

static int create_token(const struct call *call, struct err *e)
{
    const char *expiry = call_value(call, "expires-in");
    int64_t lifetime = 0;
    if (expiry && duration_parse(expiry, &lifetime, e) < 0)
        return err_wrong_call(e, "--expires-in: %s", e->text);
    AUTO_JSON json_t *body =
        json_pack("{so* so* sb sb}", "label", json_string_of(call_value(call, "label")),
                  "expiresIn", expiry ? json_integer(lifetime) : NULL, "readOnly",
                  call_has(call, "read-only"), "opaque", call_has(call, "opaque"));
    if (read_scope(call, body, e) < 0)
        return err_code(e);
    if (call_has(call, "e2b"))
        json_object_set_new(body, "e2b", json_true());
    return operator_print_call(call, "POST", API_PATH(TOKENS_PATH, call->operands[0]), body,
                               token_columns, e);
}

static int list_tokens(const struct call *call, struct err *e)
{
    return operator_print_list(call,
                               API_PATH(TOKENS_PATH "?sortOrder=asc&limit=1000", call->operands[0]),
                               "tokens", token_columns + 1, e);
}

static int revoke_token(const struct call *call, struct err *e)
{
    const char *path = API_PATH("/operator/tokens/%s", call->operands[0]);
    if (!id_is_valid(call->operands[0], ID_TOKEN))
        return err_wrong_call(e, "give the token's id (tok_...), as `firsthand token ls` shows it");
    return operator_print_call(call, "DELETE", path, NULL, token_columns, e);
}

static int rotate_keys(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"signing key", "keyid", CELL_PLAIN}, {"projects", "projects", CELL_PLAIN}, {0}};
    return operator_print_call(call, "POST", "/operator/keys/rotate", NULL, columns, e);
}

static const struct command credential_commands[] = {
    {"token create", "PROJECT", "Make a token for a project", .min_operands = 1, .max_operands = 1,
     .flags = {create_flags, operator_json_flags}, .run = create_token},
    {"token ls", "PROJECT", "List a project's tokens", .min_operands = 1, .max_operands = 1,
     .flags = {operator_json_flags}, .run = list_tokens},
    {"token revoke", "ID", "Revoke a token", .min_operands = 1, .max_operands = 1,
     .flags = {operator_json_flags}, .run = revoke_token},
    {"key rotate", .summary = "Make new master, signing and data keys",
     .details = "Old snapshots stay readable, and tokens stay valid. Afterwards, back up the keys\n"
                "and the database again. With several hosts, begin with `firsthand key stage`.",
     .flags = {operator_json_flags}, .run = rotate_keys},
    {0},
};
REGISTER_COMMANDS(credential_commands);
