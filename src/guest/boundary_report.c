/* The boundary table, for the API, for an audit and for the manual. */
#include <string.h>

#include "base/text.h"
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

static const char *use_of(const struct crossing *row)
{
    return row->used_for ? row->used_for : "display";
}

static const char *guard_of(const struct crossing *row)
{
    return row->guard ? row->guard : row->path == PATH_DERIVED ? "derived" : "none";
}

static json_t *list_rows(json_t *(*describe)(const struct crossing *row))
{
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; boundary_row(i); i++) {
        if (json_array_append_new(list, describe(boundary_row(i))) < 0)
            return NULL;
    }
    return TAKE(list);
}

static json_t *as_api_object(const struct crossing *row)
{
    return json_pack("{ss ss ss ss ss s[s] ss ss ss}", "name", row->name, "kind", kinds[row->kind],
                     "path", paths[row->path].name, "goesTo", row->goes_to, "readBy", row->read_by,
                     "usedFor", use_of(row), "guard", guard_of(row), "protection", row->protection,
                     "test", row->test);
}

json_t *boundary_describe(void)
{
    return json_pack("{so}", "fields", list_rows(as_api_object));
}

/* A value of the host's could reach other tenants if it were chosen; a guest's own cannot. */
static json_t *as_ledger_field(const struct crossing *row)
{
    bool derived = text_equal(guard_of(row), "derived");
    return json_pack("{ss ss ss s[s] ss ss sb sb sb sb ss ss}", "name", row->name, "stored_in",
                     row->goes_to, "read_by", row->read_by, "used_for", use_of(row), "guard",
                     guard_of(row), "affects", derived ? "other-tenants" : "own-sandbox", "claim",
                     row->kind == KIND_CLAIM, "value_from_guest", !derived, "bound_to_tenant", true,
                     "bounded", true, "evidence", row->test, "note", row->protection);
}

json_t *boundary_ledger(void)
{
    return json_pack("{ss ss so}", "harness", "firsthand", "tenancy", "multi", "fields",
                     list_rows(as_ledger_field));
}

static void tabulate_row(struct buf *out, const struct crossing *row)
{
    const char *test_name = strstr(row->test, "::");
    buf_format(out, "| `%s` | %s | %s | %s | %s | [test](../%.*s \"%s\") |\n", row->name,
               kinds[row->kind], row->goes_to, row->read_by, row->protection,
               (int)(test_name - row->test), row->test, test_name + strlen("::"));
}

void boundary_tabulate(struct buf *out)
{
    for (size_t path = 0; path < COUNT_OF(paths); path++) {
        buf_format(out,
                   "%s## %s\n\n| value | kind | goes to | read by | guard | shown by |\n"
                   "|---|---|---|---|---|---|\n",
                   path ? "\n" : "", paths[path].heading);
        for (size_t i = 0; boundary_row(i); i++) {
            if (boundary_row(i)->path == path)
                tabulate_row(out, boundary_row(i));
        }
    }
}
