/* The boundary table, for the API, for an audit and for the manual. */
#include <string.h>

#include "guest/boundary.h"

static const struct {
    const char *name, *heading;
} paths[] = {
    [PATH_FRAME] = {"frame", "Fields of the agent's frames"},
    [PATH_OTHER] = {"other", "Other ways out of a guest"},
    [PATH_DERIVED] = {"host-derived", "What the host derives, and never asks for"},
    [PATH_INFLUENCED] = {"influenced", "What a guest influences without reporting it"},
};

static const char *const kinds[] = {
    [KIND_BOUNDARY_VALUE] = "boundary value",
    [KIND_CLAIM] = "claim",
    [KIND_TELEMETRY] = "telemetry",
};

static json_t *list_rows(json_t *(*describe)(const struct crossing *row))
{
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; boundary_row(i); i++) {
        if (json_array_append_new(list, describe(boundary_row(i))) < 0)
            return NULL;
    }
    return TAKE(list);
}

static json_t *list_changes(const struct crossing *row)
{
    AUTO_JSON json_t *list = json_array();
    for (const char *const *change = row->may_change; change && *change; change++) {
        if (json_array_append_new(list, json_string(*change)) < 0)
            return NULL;
    }
    return TAKE(list);
}

static json_t *as_api_object(const struct crossing *row)
{
    return json_pack("{ss ss ss ss ss s[s] ss ss sb sb so ss ss}", "name", row->name, "kind",
                     kinds[row->kind], "path", paths[row->path].name, "goesTo", row->goes_to,
                     "readBy", row->read_by, "usedFor", row->audit.used_for, "guard",
                     row->audit.guard, "affects", row->audit.affects, "bounded",
                     row->audit.bounded == BOUNDED, "boundToTenant",
                     row->audit.bound_to_tenant == BOUND_TO_TENANT, "mayChange", list_changes(row),
                     "protection", row->protection, "test", row->test);
}

json_t *boundary_describe(void)
{
    return json_pack("{so}", "fields", list_rows(as_api_object));
}

/* A value that a guest reports is the guest's, whatever guard its row gives. */
static bool is_from_guest(const struct crossing *row)
{
    return row->path == PATH_FRAME || row->path == PATH_OTHER || row->kind != KIND_BOUNDARY_VALUE;
}

static json_t *as_ledger_field(const struct crossing *row)
{
    return json_pack("{ss ss ss s[s] ss ss sb sb sb sb ss ss}", "name", row->name, "stored_in",
                     row->goes_to, "read_by", row->read_by, "used_for", row->audit.used_for,
                     "guard", row->audit.guard, "affects", row->audit.affects, "claim",
                     row->kind == KIND_CLAIM, "value_from_guest", is_from_guest(row),
                     "bound_to_tenant", row->audit.bound_to_tenant == BOUND_TO_TENANT, "bounded",
                     row->audit.bounded == BOUNDED, "evidence", row->test, "note", row->protection);
}

static const char *missing_answer(const struct crossing *row)
{
    if (!row->audit.used_for)
        return "used_for";
    if (!row->audit.guard)
        return "guard";
    if (!row->audit.affects)
        return "affects";
    if (!row->audit.bounded)
        return "bounded";
    return row->audit.bound_to_tenant ? NULL : "bound_to_tenant";
}

int boundary_ledger(json_t **out, struct err *e)
{
    const struct crossing *row;
    for (size_t i = 0; (row = boundary_row(i)); i++) {
        if (missing_answer(row))
            return err_set(e, -EINVAL, "the boundary table's row %s does not state `%s`", row->name,
                           missing_answer(row));
    }
    *out = json_pack("{ss ss so}", "harness", "firsthand", "tenancy", "multi", "fields",
                     list_rows(as_ledger_field));
    return *out ? 0 : err_no_memory(e);
}

static void tabulate_row(struct buf *out, const struct crossing *row)
{
    const char *test_name = strstr(row->test, "::");
    buf_format(out, "| `%s` | %s | %s | %s | %s | [test](../%.*s \"%s\") |\n", row->name,
               kinds[row->kind], row->goes_to, row->read_by, row->protection,
               (int)(test_name - row->test), row->test, test_name + strlen("::"));
}

static void tabulate_changes(struct buf *out)
{
    const struct crossing *row;
    buf_add_text(out, "## What a guest can change in the records\n\n"
                      "| value | differences from an honest run |\n|---|---|\n");
    for (size_t i = 0; (row = boundary_row(i)); i++) {
        if (!row->may_change)
            continue;
        buf_format(out, "| `%s` | ", row->name);
        for (const char *const *change = row->may_change; *change; change++)
            buf_format(out, "`%s`%s", *change, change[1] ? ", " : " |\n");
    }
}

void boundary_tabulate(struct buf *out)
{
    tabulate_changes(out);
    for (size_t path = 0; path < COUNT_OF(paths); path++) {
        buf_format(out,
                   "\n## %s\n\n| value | kind | goes to | read by | guard | shown by |\n"
                   "|---|---|---|---|---|---|\n",
                   paths[path].heading);
        for (size_t i = 0; boundary_row(i); i++) {
            if (boundary_row(i)->path == path)
                tabulate_row(out, boundary_row(i));
        }
    }
}
