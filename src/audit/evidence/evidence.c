#include "audit/evidence/evidence.h"

#include <string.h>

#include "audit/commands.h"
#include "audit/evidence/text.h"
#include "audit/print.h"
#include "base/text.h"

#define UNCONFIRMED "unconfirmed"

/* Where one name has several, the highest counts. */
enum outcome { NEVER_CROSSED, LEFT_NO_TRACE, LEFT_A_TRACE, HAS_PROBLEM };

int evidence_begin(const struct call *call, struct evidence *out, struct err *e)
{
    static const char *const formats[] = {"yaml", "json", NULL};
    int format = audit_pick_format(call, formats, e);
    if (format < 0 || patterns_read(call, "allow-gap", &out->allowed, e) < 0)
        return err_code(e);
    out->as_json = text_equal(formats[format], "json");
    out->is_strict = call_has(call, "strict");
    out->has_ledger = call_has(call, "ledger");
    out->fields = json_array();
    out->untraced = json_array();
    out->unread = json_array();
    out->problems = out->has_ledger ? json_array() : NULL;
    out->outcomes = json_object();
    return out->has_ledger ? ledger_load(call_value(call, "ledger"), &out->ledger, e) : 0;
}

void evidence_free(struct evidence *evidence)
{
    json_t *values[] = {evidence->fields,    evidence->problems, evidence->untraced,
                        evidence->unchanged, evidence->unread,   evidence->not_judged,
                        evidence->outcomes};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_decref(values[i]);
    ledger_free(&evidence->ledger);
    patterns_free(&evidence->allowed);
}

static json_t *text_json(const char *text)
{
    return *text ? json_string_lossy(text, strlen(text)) : NULL;
}

static void append(struct evidence *evidence, json_t *list, json_t *item)
{
    evidence->failed |= json_array_append_new(list, item) < 0;
}

static void note_outcome(struct evidence *evidence, const char *name, enum outcome outcome)
{
    if (json_int(evidence->outcomes, name) < outcome)
        evidence->failed |=
            json_object_set_new(evidence->outcomes, name, json_integer(outcome)) < 0;
}

static void add_problem(struct evidence *evidence, const char *name, const char *problem,
                        const char *why)
{
    if (json_int(evidence->outcomes, name) == HAS_PROBLEM)
        return;
    note_outcome(evidence, name, HAS_PROBLEM);
    append(evidence, evidence->problems,
           json_pack("{ss ss so}", "name", name, "problem", problem, "why", text_json(why)));
}

static void compare_trace(struct evidence *evidence, const char *name, enum trace_kind kind)
{
    const struct ledger_field *listed = ledger_find(&evidence->ledger, name);
    bool is_influence = kind == TRACE_INFLUENCED;
    /* A ledger may own up to a value that the host works out from the guest's. */
    bool owns_up = listed && is_influence && listed->value_from_guest == ANSWER_YES;
    if (!listed)
        add_problem(
            evidence, name, "unlisted",
            is_influence
                ? "The host acts on the guest's value, and the ledger does not list it."
                : "The host keeps or uses the guest's value, and the ledger does not list it.");
    else if (listed->guard == GUARD_DERIVED && !owns_up)
        add_problem(
            evidence, name, "not-derived",
            is_influence
                ? "The ledger lists it as derived, but the host acts on the guest's value."
                : "The ledger lists it as derived, but the host keeps or uses the guest's value.");
    else if (kind == TRACE_LOCATED && !(listed->uses & USE_BIT(USE_LOCATE)))
        add_problem(evidence, name, "understated",
                    "The host used it to locate something, and the ledger does not say so.");
}

void evidence_add_field(struct evidence *evidence, const char *name, enum trace_kind kind,
                        const struct buf *places, const struct buf *note)
{
    json_t *uses = kind == TRACE_LOCATED ? json_pack("[s]", use_name(USE_LOCATE)) : json_array();
    append(evidence, evidence->fields,
           json_pack("{ss so* so ss so*}", "name", name, "stored_in", text_json(buf_text(places)),
                     "used_for", uses, "guard", guard_name(GUARD_UNKNOWN), "note",
                     text_json(buf_text(note))));
    evidence->failed |= places->failed || note->failed;
    note_outcome(evidence, name, kind == TRACE_SENT ? LEFT_NO_TRACE : LEFT_A_TRACE);
    if (evidence->has_ledger && kind != TRACE_SENT)
        compare_trace(evidence, name, kind);
}

/* `key` is "name" or "place". */
static json_t *item_json(const char *key, const char *subject, const char *why, bool is_gap,
                         bool is_allowed)
{
    return json_pack("{so so sb so*}", key, json_string_lossy(subject, strlen(subject)), "why",
                     text_json(why), "gap", is_gap, "allowed", is_allowed ? json_true() : NULL);
}

void evidence_add_clear(struct evidence *evidence, json_t *list, const char *name, const char *why)
{
    append(evidence, list, item_json("name", name, why, false, false));
    note_outcome(evidence, name, LEFT_NO_TRACE);
}

static const struct ledger_field *entry_for(const struct evidence *evidence, const char *name)
{
    return evidence->has_ledger ? ledger_find(&evidence->ledger, name) : NULL;
}

static void doubt_if_derived(struct evidence *evidence, const char *name, const char *why)
{
    const struct ledger_field *listed = entry_for(evidence, name);
    if (!listed || listed->guard != GUARD_DERIVED)
        return;
    AUTO_BUF struct buf sentence = {0};
    buf_format(&sentence, "The ledger lists it as derived, but that was not tested: %s.", why);
    add_problem(evidence, name, UNCONFIRMED, buf_text(&sentence));
}

void evidence_add_gap(struct evidence *evidence, const char *name, const char *why)
{
    const struct ledger_field *listed = entry_for(evidence, name);
    bool is_allowed = patterns_cover(&evidence->allowed, name);
    append(evidence, evidence->untraced, item_json("name", name, why, true, is_allowed));
    evidence->gaps += !is_allowed;
    evidence->unlisted_gaps += !is_allowed && (!listed || text_equal(listed->name, "*"));
    doubt_if_derived(evidence, name, why);
}

void evidence_add_route_word(struct evidence *evidence, const char *name, const char *why)
{
    append(evidence, evidence->untraced, item_json("name", name, why, false, false));
    if (json_int(evidence->outcomes, name) == NEVER_CROSSED)
        doubt_if_derived(evidence, name, why);
}

void evidence_add_unmarked(struct evidence *evidence, const struct marks *marks)
{
    const char *name;
    json_t *why;
    json_object_foreach (marks->untraced, name, why)
        evidence_add_gap(evidence, name, json_string_value(why));
    json_object_foreach (marks->refusals, name, why) {
        evidence_add_gap(evidence, name, json_string_value(why));
        evidence->unread_gaps += !patterns_cover(&evidence->allowed, name);
    }
    json_object_foreach (marks->route_words, name, why)
        evidence_add_route_word(evidence, name, json_string_value(why));
}

void evidence_add_unread(struct evidence *evidence, const char *place, const char *why)
{
    bool is_allowed = patterns_cover(&evidence->allowed, place);
    append(evidence, evidence->unread, item_json("place", place, why, true, is_allowed));
    evidence->unread_count++;
    evidence->gaps += !is_allowed;
    evidence->unread_gaps += !is_allowed;
}

void evidence_add_all_unread(struct evidence *evidence, const struct state_reader *reader)
{
    size_t i, unlisted = reader->unread_count - json_array_size(reader->unread);
    size_t unopened = reader->unopened_count;
    json_t *item;
    json_array_foreach (reader->unread, i, item) {
        const char *place = json_text(item, "place");
        evidence_add_unread(evidence, place, json_text(item, "why"));
        unopened -= json_flag(item, "unopened") && patterns_cover(&evidence->allowed, place);
    }
    evidence->unopened_count += unopened;
    evidence->failed |= reader->failed;
    if (!unlisted)
        return;
    char others[64];
    TEXT_FORMAT(others, "%zu more place%s", unlisted, plural(unlisted));
    evidence_add_unread(evidence, others, "too many to list");
    evidence->unread_count += unlisted - 1;
}

void evidence_add_not_judged(struct evidence *evidence, const char *place, const char *why)
{
    append(evidence, evidence->not_judged, item_json("place", place, why, false, false));
}

/* Whether a field of this name would be a member of something that crossed untested. */
static bool lies_in_gap(const struct evidence *evidence, const char *name)
{
    size_t i;
    json_t *item;
    json_array_foreach (evidence->untraced, i, item) {
        const char *rest = text_after(name, json_text(item, "name"));
        if (rest && *rest == '.' && json_flag(item, "gap"))
            return true;
    }
    return false;
}

/* A gap casts doubt on more than its own name. */
static void doubt_the_rest(struct evidence *evidence)
{
    AUTO_JSON json_t *crossed = json_object(), *outcomes = json_copy(evidence->outcomes);
    const char *name;
    json_t *outcome;
    json_object_foreach (outcomes, name, outcome) {
        const struct ledger_field *listed = entry_for(evidence, name);
        if (listed)
            json_object_set_new(crossed, listed->name, json_true());
        if (json_integer_value(outcome) == LEFT_NO_TRACE && evidence->unread_gaps)
            doubt_if_derived(evidence, name, "the host may keep it where the audit could not look");
    }
    for (size_t i = 0; i < evidence->ledger.count; i++) {
        name = evidence->ledger.fields[i].name;
        if (json_object_get(crossed, name) || evidence->ledger.fields[i].guard != GUARD_DERIVED)
            continue;
        if (evidence->unlisted_gaps || lies_in_gap(evidence, name))
            doubt_if_derived(evidence, name, "it was not seen, and may lie in what was not traced");
        else
            evidence_add_clear(evidence, evidence->untraced, name,
                               "listed as derived, and no report had a field of this name");
    }
}

/* Appends what the comparison comes to, and returns how many fields the ledger is wrong about. */
static size_t conclude(const struct evidence *evidence, bool tested_any, struct buf *out)
{
    size_t i, doubted = 0;
    json_t *problem;
    json_array_foreach (evidence->problems, i, problem)
        doubted += text_equal(json_text(problem, "problem"), UNCONFIRMED);
    size_t wrong = json_array_size(evidence->problems) - doubted;
    bool is_open =
        evidence->unlisted_gaps || evidence->unread_gaps || (evidence->is_strict && evidence->gaps);
    if (wrong)
        buf_format(out, "The ledger is wrong about %zu field%s.", wrong, plural(wrong));
    if (doubted)
        buf_format(out, "%sThe ledger is " UNCONFIRMED " for %zu field%s.", wrong ? "\n" : "",
                   doubted, plural(doubted));
    if (wrong || doubted)
        return wrong;
    if (!tested_any)
        buf_add_text(out, "The ledger could not be confirmed, since nothing was marked.");
    else if (is_open)
        buf_format(out, "The ledger could not be confirmed, because of %zu gap%s.", evidence->gaps,
                   plural(evidence->gaps));
    else
        buf_add_text(out, "The ledger agrees with everything that was found.");
    return 0;
}

static int exit_status(const struct evidence *evidence, bool tested_any, size_t wrong,
                       struct err *e)
{
    if (evidence->unopened_count)
        return err_set(e, -EIO, "the audit is incomplete: %zu place%s could not be read",
                       evidence->unopened_count, plural(evidence->unopened_count));
    if (wrong || !evidence->is_strict)
        return wrong ? EXIT_FINDING : EXIT_SUCCESS;
    if (!tested_any)
        return err_set(e, -ENODATA, "nothing was marked, so nothing was tested");
    if (evidence->gaps)
        return err_set(e, -ENODATA,
                       "the audit has %zu gap%s; close each, or accept it with --allow-gap",
                       evidence->gaps, plural(evidence->gaps));
    return json_array_size(evidence->problems) ? EXIT_FINDING : EXIT_SUCCESS;
}

int evidence_finish(struct evidence *evidence, json_t *summary, struct err *e)
{
    bool tested_any = json_int(summary, "marked") > 0;
    size_t wrong = 0;
    AUTO_BUF struct buf conclusion = {0}, text = {0};
    if (evidence->has_ledger) {
        doubt_the_rest(evidence);
        wrong = conclude(evidence, tested_any, &conclusion);
    }
    json_object_update_new(summary, json_pack("{sI sI sI so*}", "found",
                                              (json_int_t)json_array_size(evidence->fields),
                                              "unread", (json_int_t)evidence->unread_count, "gaps",
                                              (json_int_t)evidence->gaps, "conclusion",
                                              text_json(buf_text(&conclusion))));
    AUTO_JSON json_t *report = json_pack(
        "{sO sO* sO* sO sO sO* so}", "fields", evidence->fields, "problems", evidence->problems,
        "unchanged", evidence->unchanged, "untraced", evidence->untraced, "unread",
        evidence->unread, "not_judged", evidence->not_judged, "summary", summary);
    if (!report || evidence->failed)
        return err_no_memory(e);
    if (evidence->as_json)
        print_document(&text, json_incref(report));
    else if (evidence->has_ledger)
        evidence_print_comparison(&text, report);
    else
        evidence_print_ledger(&text, report);
    return audit_print(&text, 0, e) < 0 ? err_code(e) : exit_status(evidence, tested_any, wrong, e);
}
