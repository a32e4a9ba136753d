#include "audit/scan/report.h"

#include <string.h>

#include "audit/print.h"

#define BLIND_SPOTS                                                                                \
    "A scan cannot see booleans, values that the host hashed, compressed or otherwise "            \
    "transformed, or decisions that copy no bytes. It covers only what this run reported."

static const char *const action_texts[ACTION_COUNT] = {
    "opened as a path", "run as an argument", "connected to", "requested as a URL", "sent on"};

/* Bytes that were only sent on may be a reply to the tenant, or a row on its way to a database. */
static bool was_used_to_locate(const struct scanned_field *field)
{
    return field->actions & ~(1U << ACTION_SENT);
}

static json_t *text_json(const struct buf *text)
{
    return text->length ? json_string_lossy(text->bytes, text->length) : NULL;
}

static void add_item(struct buf *list, const char *separator, const char *item)
{
    buf_format(list, "%s%s", list->length ? separator : "", item);
}

static json_t *field_json(const struct scanned_field *field)
{
    AUTO_BUF struct buf places = {0}, note = {0};
    for (const struct sighting *s = field->stored; s < field->stored + field->stored_count; s++) {
        add_item(&places, ", ", s->place);
        add_item(&note, "; ", "stored ");
        buf_format(&note, "%s%s in %s", s->form, strstr(s->form, "in ") == s->form ? "," : "",
                   s->source ? s->source : s->place);
    }
    if (field->stored_in_more)
        add_item(&note, "; ", "stored in more places than are listed");
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        if (field->actions & 1U << action)
            add_item(&note, "; ", action_texts[action]);
    }
    if (!field->is_certain)
        add_item(&note, "; ", "its mark is a short number, so this may be a coincidence");
    json_t *uses =
        was_used_to_locate(field) ? json_pack("[s]", use_name(USE_LOCATE)) : json_array();
    return json_pack("{ss so* so ss so*}", "name", field->name, "stored_in", text_json(&places),
                     "used_for", uses, "guard", guard_name(GUARD_UNKNOWN), "note",
                     text_json(&note));
}

/* Returns NULL if the ledger agrees with what was seen. */
static json_t *problem_json(const struct scanned_field *field, const struct ledger *ledger)
{
    const struct ledger_field *listed = ledger_find(ledger, field->name);
    const char *problem, *why;
    if (!field->stored_count && !was_used_to_locate(field))
        return NULL;
    if (!listed) {
        problem = "unlisted";
        why = "The host keeps or uses the guest's value, and the ledger does not list it.";
    } else if (listed->guard == GUARD_DERIVED) {
        problem = "not-derived";
        why = "The ledger lists it as derived, but the host keeps or uses the guest's value.";
    } else if (was_used_to_locate(field) && !(listed->uses & USE_BIT(USE_LOCATE))) {
        problem = "understated";
        why = "The host used it to locate something, and the ledger does not say so.";
    } else {
        return NULL;
    }
    return json_pack("{ss ss ss}", "name", field->name, "problem", problem, "why", why);
}

static void add_untraced(json_t *list, const char *name, const char *why)
{
    json_array_append_new(list, json_pack("{ss ss}", "name", name, "why", why));
}

static json_t *summary_json(const struct scan *scan, const struct state_reader *reader,
                            size_t found)
{
    char size[UNITS_TEXT_SIZE];
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "Found %zu of %zu marked field%s in %s of state. " BLIND_SPOTS, found,
               scan->count, plural(scan->count), size_format(size, scan->bytes));
    if (scan->truncated_strings)
        buf_format(&text, " strace cut %zu string%s short; raise its -s.", scan->truncated_strings,
                   plural(scan->truncated_strings));
    return json_pack("{sI sI sI sI ss}", "marked", (json_int_t)scan->count, "found",
                     (json_int_t)found, "bytes", (json_int_t)scan->bytes, "unread",
                     (json_int_t)reader->unread_count, "text", buf_text(&text));
}

json_t *scan_report(const struct scan *scan, const struct state_reader *reader,
                    const struct ledger *listed)
{
    if (scan->failed)
        return NULL;
    json_t *fields = json_array(), *untraced = json_array();
    json_t *problems = listed ? json_array() : NULL;
    for (const struct scanned_field *f = scan->fields; f < scan->fields + scan->count; f++) {
        if (f->stored_count || f->actions)
            json_array_append_new(fields, field_json(f));
        else
            add_untraced(untraced, f->name, "not found; the host dropped or transformed it");
        if (listed)
            json_array_append_new(problems, problem_json(f, listed));
    }
    const char *name;
    json_t *why;
    json_object_foreach (scan->marks->untraced, name, why)
        add_untraced(untraced, name, json_string_value(why));
    return json_pack("{so so* so so so}", "fields", fields, "problems", problems, "untraced",
                     untraced, "unread",
                     reader->unread ? json_incref(reader->unread) : json_array(), "summary",
                     summary_json(scan, reader, json_array_size(fields)));
}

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
        buf_add_text(out, "\n");
    }
}

static void print_gaps(struct buf *out, const char *lead, const json_t *report)
{
    print_reasons(out, lead, "Not traced", json_object_get(report, "untraced"), "name");
    print_reasons(out, lead, "Could not be read", json_object_get(report, "unread"), "place");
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

void scan_report_yaml(struct buf *out, const json_t *report)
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

void scan_report_comparison(struct buf *out, const json_t *report)
{
    const json_t *problems = json_object_get(report, "problems");
    size_t i, next = 0, count = json_array_size(problems);
    json_t *field;
    json_array_foreach (json_object_get(report, "fields"), i, field) {
        const json_t *problem = json_array_get(problems, next);
        if (!json_equal(json_object_get(problem, "name"), json_object_get(field, "name")))
            continue;
        next++;
        print_escaped(out, json_text(field, "name"));
        buf_format(out, ": %s\n  %s\n", json_text(problem, "problem"), json_text(problem, "why"));
        if (json_text(field, "stored_in"))
            print_wrapped(out, "  Place: ", "         ", json_text(field, "stored_in"));
        print_wrapped(out, "  Seen:  ", "         ", json_text(field, "note"));
        buf_add_text(out, "\n");
    }
    if (count)
        buf_format(out, "The ledger is wrong about %zu field%s.\n", count, plural(count));
    else
        buf_add_text(out, "The ledger agrees with everything that was found.\n");
    print_gaps(out, "", report);
}
