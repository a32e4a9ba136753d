/* Judges a whole ledger, and prints it for a terminal or as JSON. */
#include "audit/check/report.h"

#include <string.h>
#include <sys/param.h>

#include "audit/print.h"

static int worst_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (finding_harm(a) != finding_harm(b))
        return finding_harm(b) - finding_harm(a);
    return (a->field > b->field) - (a->field < b->field);
}

int report_make(const struct ledger *ledger, const char *file_name, const char *today,
                enum severity fail_on, struct report *out, struct err *e)
{
    *out = (struct report){.ledger = ledger, .file_name = file_name, .fail_on = fail_on};
    if (ledger->count == 0)
        return err_set(e, -EINVAL, "the ledger lists no fields, so there is nothing to judge");
    out->findings = calloc(ledger->count, sizeof *out->findings);
    out->ranked = calloc(ledger->count, sizeof *out->ranked);
    if (!out->findings || !out->ranked)
        return err_no_memory(e);
    for (size_t i = 0; i < ledger->count; i++) {
        struct finding finding = judge(&ledger->fields[i], ledger->tenancy, today, fail_on);
        out->findings[i] = out->ranked[i] = finding;
        out->failing += finding.fails;
        out->accepted += finding.accepted;
        out->defects += finding.severity >= SEVERITY_LOW && !finding.accepted;
        out->notes += finding.severity == SEVERITY_NOTE && !finding.accepted;
        out->ok += finding.severity == SEVERITY_NONE;
        if (finding.with_second_tenant != finding.severity)
            ++*(finding.severity == SEVERITY_NOTE ? &out->second_tenant_defects
                                                  : &out->second_tenant_raises);
    }
    qsort(out->ranked, ledger->count, sizeof *out->ranked, worst_first);
    return 0;
}

void report_free(struct report *report)
{
    free(report->findings);
    free(report->ranked);
}

void report_conclusion(struct buf *out, const struct report *report)
{
    size_t count = report->ledger->count, more = report->second_tenant_defects;
    buf_format(out, "%zu field%s: %zu defect%s", count, plural(count), report->defects,
               plural(report->defects));
    if (report->accepted)
        buf_format(out, ", %zu accepted", report->accepted);
    buf_format(out, ", %zu note%s, %zu ok.", report->notes, plural(report->notes), report->ok);
    if (report->fail_on != SEVERITY_LOW)
        buf_format(out, " Findings fail from %s up, and %zu do%s.", severity_name(report->fail_on),
                   report->failing, report->failing == 1 ? "es" : "");
    if (more)
        buf_format(out, " Judged for a single tenant: a second tenant would add %zu defect%s.",
                   more, plural(more));
    else if (report->second_tenant_raises)
        buf_add_text(out, " Judged for a single tenant: a second tenant would raise severities.");
    else if (report->ledger->tenancy == TENANCY_SINGLE)
        buf_add_text(out, " Judged for a single tenant: a second tenant would change nothing.");
    if (report->ledger->unread_columns)
        buf_format(out, " Ignored %zu column%s under an unknown heading.",
                   report->ledger->unread_columns, plural(report->ledger->unread_columns));
    buf_add_text(out, " This report covers the listed fields only.");
}

enum { COLUMNS = 5, WIDEST_COLUMN = 48 };
static const char *const headings[COLUMNS] = {"FIELD", "USED FOR", "GUARD", "VERDICT", "SEVERITY"};

/* Appends the column's heading if `finding` is NULL. */
static void cell_text(struct buf *out, const struct finding *finding, size_t column)
{
    buf_truncate(out, 0);
    if (!finding)
        buf_add_text(out, headings[column]);
    else if (column == 0)
        print_escaped(out, finding->field->name);
    else if (column == 1)
        uses_append(out, finding->field->uses);
    else if (column == 2)
        buf_add_text(out, guard_name(finding->field->guard));
    else if (column == 3)
        buf_add_text(out, verdict_text(finding->verdict)->name);
    else if (finding->severity != SEVERITY_NONE)
        buf_format(out, "%s%s", severity_name(finding->severity),
                   finding->accepted ? " (accepted)" : "");
    if (out->length == 0)
        buf_add_text(out, "-");
}

static void print_rows(struct buf *out, const struct report *report)
{
    AUTO_BUF struct buf cell = {0};
    size_t widths[COLUMNS] = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t row = 0; row <= report->ledger->count; row++) {
            for (size_t column = 0; column < COLUMNS; column++) {
                cell_text(&cell, row ? &report->ranked[row - 1] : NULL, column);
                size_t width = MIN(count_characters(buf_text(&cell)), WIDEST_COLUMN);
                if (pass == 0)
                    widths[column] = MAX(widths[column], width);
                else if (column + 1 < COLUMNS)
                    buf_format(out, "%s%*s", buf_text(&cell), (int)(widths[column] - width + 2),
                               "");
                else
                    buf_format(out, "%s\n", buf_text(&cell));
            }
        }
    }
    out->failed |= cell.failed;
}

static void print_finding(struct buf *out, const struct finding *finding)
{
    const struct verdict_text *text = verdict_text(finding->verdict);
    AUTO_BUF struct buf why = {0}, fix = {0};
    finding_explain(&why, finding);
    verdict_advise(&fix, finding->verdict, finding->field);
    buf_add_text(out, "\n");
    print_escaped(out, finding->field->name);
    buf_format(out, " (line %zu): %s, %s; it can reach %s\n", finding->field->line, text->name,
               severity_name(finding->severity), finding_reach(finding));
    print_wrapped(out, "  Why: ", "       ", buf_text(&why));
    print_wrapped(out, "  Do:  ", "       ", buf_text(&fix));
}

void report_table(struct buf *out, const struct report *report)
{
    print_rows(out, report);
    for (size_t i = 0; i < report->ledger->count - report->ok; i++)
        print_finding(out, &report->ranked[i]);
    AUTO_BUF struct buf conclusion = {0};
    report_conclusion(&conclusion, report);
    buf_format(out, "\n%s\n", buf_text(&conclusion));
}

static json_t *finding_json(const struct finding *finding)
{
    const struct verdict_text *text = verdict_text(finding->verdict);
    json_t *object = ledger_field_json(finding->field);
    json_object_set_new(object, "verdict", json_string(text->name));
    json_object_set_new(object, "severity", json_string(severity_name(finding->severity)));
    if (finding->verdict == VERDICT_OK)
        return object;
    AUTO_BUF struct buf why = {0}, fix = {0};
    finding_explain(&why, finding);
    verdict_advise(&fix, finding->verdict, finding->field);
    json_object_set_new(object, "finding",
                        json_pack("{sI sb ss ss ss ss}", "line", (json_int_t)finding->field->line,
                                  "fails", finding->fails, "why", buf_text(&why), "fix",
                                  buf_text(&fix), "reach", finding_reach(finding),
                                  "severity_with_second_tenant",
                                  severity_name(finding->with_second_tenant)));
    return object;
}

void report_json(struct buf *out, const struct report *report)
{
    json_t *fields = json_array();
    for (size_t i = 0; i < report->ledger->count; i++)
        out->failed |= json_array_append_new(fields, finding_json(&report->findings[i])) < 0;
    AUTO_BUF struct buf conclusion = {0};
    report_conclusion(&conclusion, report);
    print_document(out,
                   json_pack("{ss* ss so s{sI sI sI sI sI ss}}", "harness", report->ledger->harness,
                             "tenancy", tenancy_name(report->ledger->tenancy), "fields", fields,
                             "summary", "defects", (json_int_t)report->defects, "failing",
                             (json_int_t)report->failing, "accepted", (json_int_t)report->accepted,
                             "notes", (json_int_t)report->notes, "ok", (json_int_t)report->ok,
                             "text", buf_text(&conclusion)));
}
