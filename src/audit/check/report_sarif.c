/* The report as SARIF 2.1.0, for code-scanning services and editors. */
#include <ctype.h>
#include <string.h>

#include "audit/check/report.h"
#include "audit/print.h"

#define SCHEMA                                                                                     \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

/* Returns a rule for every verdict but "ok", in order. */
static json_t *rules_json(void)
{
    json_t *rules = json_array();
    for (enum verdict verdict = VERDICT_OK + 1; verdict < VERDICT_COUNT; verdict++) {
        const struct verdict_text *text = verdict_text(verdict);
        AUTO_BUF struct buf fix = {0};
        verdict_advise(&fix, verdict, &(struct ledger_field){0});
        json_array_append_new(rules,
                              json_pack("{ss s{ss} s{ss} s{s[s]}}", "id", text->name,
                                        "shortDescription", "text", text->why, "help", "text",
                                        buf_text(&fix), "properties", "tags", "security"));
    }
    return rules;
}

static void add_uri(struct buf *out, const char *path)
{
    buf_add_text(out, *path == '/' ? "file://" : "");
    for (; *path; path++) {
        unsigned char byte = (unsigned char)*path;
        buf_format(out, isalnum(byte) || strchr("/._-~", byte) ? "%c" : "%%%02X", byte);
    }
}

/* In a SARIF message, brackets make links and braces make placeholders. */
static void add_plain_message(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("[]\\", *text))
            buf_add_text(out, "\\");
        else if (strchr("{}", *text))
            buf_add(out, text, 1);
        buf_add(out, text, 1);
    }
}

static const char *level(enum severity severity)
{
    return severity >= SEVERITY_MEDIUM ? "error" : severity == SEVERITY_LOW ? "warning" : "note";
}

static json_t *result_json(const struct finding *finding, const char *uri)
{
    const struct ledger_field *field = finding->field;
    const struct verdict_text *text = verdict_text(finding->verdict);
    AUTO_BUF struct buf sentences = {0}, message = {0};
    buf_format(&sentences, "%s: ", field->name);
    finding_explain(&sentences, finding);
    buf_format(&sentences, " It can reach %s. ", finding_reach(finding));
    verdict_advise(&sentences, finding->verdict, field);
    add_plain_message(&message, buf_text(&sentences));

    json_t *location = json_pack("{s{s{ss} s{sI}} s[{ss}]}", "physicalLocation", "artifactLocation",
                                 "uri", uri, "region", "startLine", (json_int_t)field->line,
                                 "logicalLocations", "name", field->name);
    return json_pack("{ss si ss s{ss} s[o] s{ss} s{ss}}", "ruleId", text->name, "ruleIndex",
                     (int)finding->verdict - 1, "level", level(finding->severity), "message",
                     "text", buf_text(&message), "locations", location, "partialFingerprints",
                     "field/v1", field->name, "properties", "severity",
                     severity_name(finding->severity));
}

void report_sarif(struct buf *out, const struct report *report)
{
    AUTO_BUF struct buf uri = {0}, conclusion = {0};
    add_uri(&uri, report->file_name);
    report_conclusion(&conclusion, report);
    /* GitHub ignores suppressions and shows every result as open, so the accepted are no results.
     */
    json_t *results = json_array(), *accepted = json_array();
    for (size_t i = 0; i < report->ledger->count - report->ok; i++) {
        json_t *result = result_json(&report->ranked[i], buf_text(&uri));
        out->failed |=
            json_array_append_new(report->ranked[i].accepted ? accepted : results, result) < 0;
    }
    json_t *tool = json_pack("{s{ss ss so}}", "driver", "name", "firsthand audit", "version",
                             FIRSTHAND_VERSION, "rules", rules_json());
    print_document(out, json_pack("{ss ss s[{so so s{ss so}}]}", "$schema", SCHEMA, "version",
                                  "2.1.0", "runs", "tool", tool, "results", results, "properties",
                                  "summary", buf_text(&conclusion), "accepted", accepted));
}
