/* `firsthand audit self`: our own boundary table, as a ledger. */
#include "audit/commands.h"
#include "command/output.h"
#include "guest/boundary.h"

/* The values are printed as JSON, which is also valid YAML. */
static void add_mapping(struct buf *out, json_t *mapping, const char *first_indent,
                        const char *indent)
{
    const char *key;
    json_t *value;
    json_object_foreach (mapping, key, value) {
        buf_format(out, "%s%s: ", first_indent, key);
        json_append(out, value);
        buf_add_u8(out, '\n');
        first_indent = indent;
    }
}

static void add_yaml(struct buf *out, json_t *ledger)
{
    AUTO_JSON json_t *fields = json_incref(json_object_get(ledger, "fields"));
    json_object_del(ledger, "fields");
    add_mapping(out, ledger, "", "");
    buf_add_text(out, "fields:\n");
    for (size_t i = 0; i < json_array_size(fields); i++)
        add_mapping(out, json_array_get(fields, i), "  - ", "    ");
}

static int print_own_ledger(const struct call *call, struct err *e)
{
    enum { AS_YAML, AS_JSON, AS_MARKDOWN };
    static const char *const formats[] = {"yaml", "json", "markdown", NULL};
    int format = audit_pick_format(call, formats, e);
    if (format < 0)
        return format;
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *ledger = NULL;
    if (boundary_ledger(&ledger, e) < 0)
        return err_code(e);
    if (format == AS_JSON)
        return print_json(ledger, e);
    if (format == AS_YAML)
        add_yaml(&text, ledger);
    else
        boundary_tabulate(&text);
    return audit_print(&text, EXIT_SUCCESS, e);
}

static const struct flag self_flags[] = {
    {"format", "FORMAT", .help = "yaml (the default), json or markdown"},
    FLAG_JSON,
    {0},
};

static const struct command audit_self_commands[] = {
    {.name = "audit self",
     .summary = "Print the ledger of every value that leaves one of Firsthand's own guests",
     .details = "It comes from the table that drives the decoder of the agent's frames. To judge\n"
                "it: firsthand audit self | firsthand audit check -",
     .flags = {self_flags},
     .run = print_own_ledger},
    {0},
};
REGISTER_COMMANDS(audit_self_commands);
