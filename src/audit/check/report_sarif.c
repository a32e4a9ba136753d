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
        json_array_append_new(rules,
                              json_pack("{ss s{ss} s{ss} s{s[s]}}", "id", text->name,
                                        "shortDescription", "text", text->why, "help", "text",
                                        text->fix, "properties", "tags", "security"));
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
    buf_format(&sentences, " %s", text->fix);
    add_plain_message(&message, buf_text(&sentences));

    json_t *location = json_pack("{s{s{ss} s{sI}} s[{ss}]}", "physicalLocation", "artifactLocation",
                                 "uri", uri, "region", "startLine", (json_int_t)field->line,
                                 "logicalLocations", "name", field->name);
    json_t *suppressions = NULL;
    if (finding->accepted)
        suppressions = json_pack("[{ss ss ss}]", "kind", "inSource", "status", "accepted",
                                 "justification", field->accepted);
    return json_pack("{ss si ss s{ss} s[o] s{ss} so* s{ss}}", "ruleId", text->name, "ruleIndex",
                     (int)finding->verdict - 1, "level", level(finding->severity), "message",
                     "text", buf_text(&message), "locations", location, "partialFingerprints",
                     "field/v1", field->name, "suppressions", suppressions, "properties",
                     "severity", severity_name(finding->severity));
}

void report_sarif(struct buf *out, const struct report *report)
{
    AUTO_BUF struct buf uri = {0}, conclusion = {0};
    add_uri(&uri, report->file_name);
    report_conclusion(&conclusion, report);
    json_t *results = json_array();
    for (size_t i = 0; i < report->ledger->count - report->ok; i++) {
        json_t *result = result_json(&report->ranked[i], buf_text(&uri));
        out->failed |= json_array_append_new(results, result) < 0;
    }
    json_t *tool = json_pack("{s{ss ss so}}", "driver", "name", "firsthand audit", "version",
                             FIRSTHAND_VERSION, "rules", rules_json());
    print_document(out, json_pack("{ss ss s[{so so s{ss}}]}", "$schema", SCHEMA, "version", "2.1.0",
                                  "runs", "tool", tool, "results", results, "properties", "summary",
                                  buf_text(&conclusion)));
}
