#include "audit/evidence/text.h"

#include "audit/print.h"

static void print_reasons(struct buf *out, const char *lead, const char *title, const json_t *list,
                          const char *key)
{
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item) {
        if (i == 0)
            buf_format(out, "\n%s%s:\n", lead, title);
        buf_format(out, "%s  ", lead);
        print_escaped(out, json_text(item, key));
        buf_add_text(out, ": ");
        print_escaped(out, json_text(item, "why"));
        buf_add_text(out, json_flag(item, "allowed") ? " (allowed)\n" : "\n");
    }
}

static void print_gaps(struct buf *out, const char *lead, const json_t *report)
{
    print_reasons(out, lead, "No effect", json_object_get(report, "unchanged"), "name");
    print_reasons(out, lead, "Not traced", json_object_get(report, "untraced"), "name");
    print_reasons(out, lead, "Could not be read", json_object_get(report, "unread"), "place");
    print_reasons(out, lead, "Not judged", json_object_get(report, "not_judged"), "place");
    buf_add_text(out, "\n");
    print_wrapped(out, lead, lead, json_text(json_object_get(report, "summary"), "text"));
}

static void print_key(struct buf *out, const char *lead, const json_t *field, const char *key)
{
    if (!json_text(field, key))
        return;
    buf_format(out, "%s%s: ", lead, key);
    print_yaml(out, json_text(field, key));
    buf_add_text(out, "\n");
}

void evidence_print_ledger(struct buf *out, const json_t *report)
{
    const json_t *fields = json_object_get(report, "fields");
    buf_format(out, "# Fill in used_for and guard, then run `firsthand audit check`.\nfields:%s\n",
               json_array_size(fields) ? "" : " []");
    size_t i;
    json_t *field;
    json_array_foreach (fields, i, field) {
        const char *use = json_string_value(json_array_get(json_object_get(field, "used_for"), 0));
        print_key(out, "  - ", field, "name");
        print_key(out, "    ", field, "stored_in");
        buf_format(out, "    used_for: [%s]\n", use ? use : "");
        print_key(out, "    ", field, "guard");
        print_key(out, "    ", field, "note");
    }
    print_gaps(out, "# ", report);
}

void evidence_print_comparison(struct buf *out, const json_t *report)
{
    AUTO_JSON json_t *by_name = json_object();
    size_t i;
    json_t *field, *problem;
    json_array_foreach (json_object_get(report, "fields"), i, field)
        json_object_set(by_name, json_text(field, "name"), field);
    json_array_foreach (json_object_get(report, "problems"), i, problem) {
        field = json_object_get(by_name, json_text(problem, "name"));
        print_escaped(out, json_text(problem, "name"));
        buf_format(out, ": %s\n", json_text(problem, "problem"));
        print_wrapped(out, "  ", "  ", json_text(problem, "why"));
        if (json_text(field, "stored_in"))
            print_wrapped(out, "  Place: ", "         ", json_text(field, "stored_in"));
        if (json_text(field, "note"))
            print_wrapped(out, "  Seen:  ", "         ", json_text(field, "note"));
        buf_add_text(out, "\n");
    }
    buf_format(out, "%s\n", json_text(json_object_get(report, "summary"), "conclusion"));
    print_gaps(out, "", report);
}
