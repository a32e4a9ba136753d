/* The report as one page. It has no script and fetches nothing, and its policy forbids both. */
#include <string.h>

#include "audit/check/report_flow.h"
#include "audit/print.h"

static const char style[] =
    ":root { color-scheme: light dark; --page: #fff; --panel: #f6f7f9; --ink: #1b1f27;\n"
    "  --quiet: #5b6472; --rule: #d9dde3; --high: #c21f32; --medium: #b45309; --low: #856a00;\n"
    "  --note: #2563b8; --none: #1f7a4d; --accepted: #7442b8 }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #12151a; --panel: #1b2028;\n"
    "  --ink: #e6e9ee; --quiet: #9aa4b2; --rule: #343b46; --high: #ff7785; --medium: #ffab5e;\n"
    "  --low: #e3c84f; --note: #7db1ff; --none: #5fd097; --accepted: #c3a1ff } }\n"
    ".high { --c: var(--high) } .medium { --c: var(--medium) } .low { --c: var(--low) }\n"
    ".note { --c: var(--note) } .none { --c: var(--none) } .accepted { --c: var(--accepted) }\n"
    "body { max-width: 1080px; margin: 0 auto; padding: 32px 20px 64px; color: var(--ink);\n"
    "  background: var(--page); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }\n"
    "h1 { font-size: 28px; margin: 0 0 12px } h2 { font-size: 19px; margin: 40px 0 6px }\n"
    "h3 { font-size: 15px; margin: 0 0 8px } p { margin: 0 0 10px }\n"
    "code, .name, .value, .place { font: 13px ui-monospace, 'DejaVu Sans Mono', monospace }\n"
    "h3 code { font-size: 15px; font-weight: 700; margin-right: 8px }\n"
    "code, dd, td { unicode-bidi: isolate } .quiet, dt, th { color: var(--quiet) }\n"
    ".result, article { border-left: 4px solid var(--c); background: var(--panel);\n"
    "  border-radius: 6px; padding: 14px 18px; margin: 12px 0; break-inside: avoid }\n"
    ".result b { color: var(--c) } :target { outline: 2px solid var(--c) }\n"
    ".tag { color: var(--c); border: 1px solid; border-radius: 20px; padding: 1px 9px;\n"
    "  font-size: 12px; font-weight: 600; white-space: nowrap }\n"
    "dl { display: grid; grid-template-columns: 90px 1fr; gap: 4px 12px; margin: 0 }\n"
    "dd { margin: 0 } .wide { overflow-x: auto } svg { min-width: 860px; display: block }\n"
    "svg text { fill: var(--ink) } .group { fill: var(--panel); stroke: var(--rule) }\n"
    "svg .heading { fill: var(--quiet); font-size: 13px; font-weight: 600 }\n"
    ".place rect { fill: var(--panel); stroke: var(--rule) }\n"
    ".unsaid rect { fill: var(--page); stroke-dasharray: 3 3 }\n"
    ".unsaid text { fill: var(--quiet) } .small { font-size: 11px }\n"
    ".value rect { fill: var(--page); stroke: var(--c); stroke-width: 1.5 }\n"
    ".flow path { fill: none; stroke: var(--c); stroke-width: 2 }\n"
    ".flow.none path { stroke-width: 1.2; opacity: .6 } .host path { stroke-dasharray: 5 4 }\n"
    "svg:has(.flow:hover) .flow:not(:hover), svg:has(.flow:focus-visible) .flow:not(:focus) {\n"
    "  opacity: .15 }\n"
    "table { border-collapse: collapse; width: 100%; min-width: 720px; font-size: 14px }\n"
    "th, td { text-align: left; vertical-align: top; padding: 7px 12px 7px 0;\n"
    "  border-bottom: 1px solid var(--rule) }\n"
    "th, td { overflow-wrap: break-word; max-width: 300px } th { font-size: 13px }\n"
    "td.name { min-width: 22ch; line-height: 21px } small { white-space: nowrap }\n";

static void print_tag(struct buf *out, const struct finding *finding)
{
    buf_format(out, "<span class=\"tag %s\">%s", finding_class(finding),
               verdict_text(finding->verdict)->name);
    if (finding->verdict != VERDICT_OK)
        buf_format(out, " · %s%s", severity_name(finding->severity),
                   finding->accepted ? " · accepted" : "");
    buf_add_text(out, "</span>");
}

static void print_between(struct buf *out, const char *before, const char *text, const char *after)
{
    buf_add_text(out, before);
    if (text)
        print_html(out, text, strlen(text));
    buf_add_text(out, after);
}

/* Names and paths have no spaces, so a narrow column may wrap them after their punctuation. */
static void print_cell(struct buf *out, const char *class, const char *text)
{
    buf_format(out, "<td class=\"%s\">", class);
    for (size_t length; text && *text; text += length) {
        length = strcspn(text, "._/:");
        length += strspn(text + length, "._/:");
        print_html(out, text, length);
        buf_add_text(out, text[length] ? "<wbr>" : "");
    }
    buf_add_text(out, "</td>");
}

static void print_term(struct buf *out, const char *term, const char *text)
{
    if (!text)
        return;
    buf_format(out, "<dt>%s</dt>", term);
    print_between(out, "<dd>", text, "</dd>\n");
}

static void print_finding(struct buf *out, const struct finding *finding,
                          const struct ledger *ledger)
{
    const struct ledger_field *field = finding->field;
    AUTO_BUF struct buf why = {0}, fix = {0};
    finding_explain(&why, finding);
    verdict_advise(&fix, finding->verdict, field);
    buf_format(out, "<article class=\"%s\" id=\"field-%td\">", finding_class(finding),
               field - ledger->fields);
    print_between(out, "<h3><code>", field->name, "</code> ");
    print_tag(out, finding);
    buf_add_text(out, "</h3>\n<dl>");
    print_term(out, "Why", buf_text(&why));
    print_term(out, "Can reach", finding_reach(finding));
    print_term(out, "What to do", buf_text(&fix));
    print_term(out, "Note", field->note);
    buf_format(out, "<dt>Ledger</dt><dd>line %zu</dd></dl></article>\n", field->line);
}

static void print_row(struct buf *out, const struct finding *finding, size_t index)
{
    const struct ledger_field *field = finding->field;
    if (finding->verdict == VERDICT_OK)
        buf_format(out, "<tr class=\"none\" id=\"field-%zu\">", index);
    else
        buf_add_text(out, "<tr>");
    print_cell(out, "name", field->name);
    print_cell(out, "text", field->stored_in);
    buf_add_text(out, "<td>");
    uses_append(out, field->uses);
    buf_format(out, "</td><td>%s", guard_name(field->guard));
    if (field->bounded)
        buf_format(out, "<br><small class=\"quiet\">%sbounded</small>",
                   field->bounded == ANSWER_YES ? "" : "un");
    buf_format(out, "</td><td>%s</td><td>", finding_reach(finding));
    print_tag(out, finding);
    buf_add_text(out, "</td>");
    print_cell(out, "text quiet", field->evidence);
    buf_add_text(out, "</tr>\n");
}

static void print_top(struct buf *out, const struct report *report)
{
    const char *name = report->ledger->harness;
    buf_add_text(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" "
                      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n");
    print_between(out, name ? "<title>Boundary audit: " : "<title>Boundary audit", name,
                  "</title>\n");
    buf_format(out, "<style>\n%s</style>\n<body>\n", style);
    print_between(out, name ? "<h1>Boundary audit: " : "<h1>Boundary audit", name, "</h1>\n");
    buf_format(out, "<p class=\"result %s\"><b>%s</b> ", report->failing ? "high" : "none",
               report->failing ? "Failed." : "Passed.");
    report_conclusion(out, report);
    buf_add_text(out, "</p>\n");
}

void report_html(struct buf *out, const struct report *report)
{
    const struct ledger *ledger = report->ledger;
    print_top(out, report);
    buf_add_text(out,
                 "<h2>Where the values go</h2>\n<p class=\"quiet\">Point at a value to follow "
                 "it, or select it for its verdict. A dashed line starts on the host.</p>\n<p>"
                 "<span class=\"tag high\">high</span> <span class=\"tag medium\">medium</span> "
                 "<span class=\"tag low\">low</span> <span class=\"tag accepted\">accepted"
                 "</span> <span class=\"tag note\">note</span> <span class=\"tag none\">ok"
                 "</span></p>\n");
    report_flow(out, report);
    if (report->ok < ledger->count)
        buf_add_text(out, "<h2>Findings</h2>\n");
    for (size_t i = 0; i < ledger->count - report->ok; i++)
        print_finding(out, &report->ranked[i], ledger);
    buf_add_text(out, "<h2>All fields</h2>\n<div class=\"wide\"><table>\n<tr><th>Field</th>"
                      "<th>Stored in</th><th>Used for</th><th>Guard</th><th>Can reach</th>"
                      "<th>Verdict</th><th>Evidence</th></tr>\n");
    for (size_t i = 0; i < ledger->count; i++)
        print_row(out, &report->ranked[i], (size_t)(report->ranked[i].field - ledger->fields));
    buf_add_text(out, "</table></div>\n</body>\n</html>\n");
}
