/* The audit commands that work on a ledger: check, init and questions. */
#include <fcntl.h>
#include <string.h>

#include "audit/check/report.h"
#include "audit/ledger/templates.h"
#include "audit/run.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

int audit_check(const struct call *call, struct err *e)
{
    static const char *const formats[] = {"table", "json", "sarif", "html", NULL};
    static void (*const printers[])(struct buf *, const struct report *) = {
        report_table, report_json, report_sarif, report_html};
    int format = audit_pick_format(call, formats, e);
    if (format < 0)
        return format;
    unsigned tenancy = 0;
    if (call_has(call, "tenancy") && tenancy_parse(call_value(call, "tenancy"), &tenancy, e) < 0)
        return err_wrong_call(e, "--tenancy is multi or single");
    enum severity fail_on = SEVERITY_LOW;
    if (call_has(call, "fail-on") && severity_parse(call_value(call, "fail-on"), &fail_on, e) < 0)
        return err_wrong_call(e, "--fail-on is note, low, medium or high");

    const char *path = call->operands[0];
    AUTO(ledger_free) struct ledger ledger = {0};
    if (ledger_load(path, &ledger, e) < 0)
        return err_code(e);
    if (tenancy)
        ledger.tenancy = tenancy;

    char now[CLOCK_TEXT_SIZE], today[DATE_SIZE];
    TEXT_COPY(today, clock_format(now, clock_wall_ms()));
    AUTO(report_free) struct report report = {0};
    if (report_make(&ledger, ledger_shown_name(path), today, fail_on, &report, e) < 0)
        return err_wrap(e, "%s", ledger_shown_name(path));
    AUTO_BUF struct buf text = {0};
    printers[format](&text, &report);
    return audit_print(&text, report.failing ? EXIT_FINDING : EXIT_SUCCESS, e);
}

int audit_init(const struct call *call, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    template_starter(&text);
    const char *path = call->operand_count ? call->operands[0] : "-";
    if (text_equal(path, "-") || text.failed)
        return audit_print(&text, EXIT_SUCCESS, e);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 || io_write(fd, text.bytes, text.length) < 0)
        return err_sys(e, "writing %s", path);
    return EXIT_SUCCESS;
}

int audit_questions(const struct call *call, struct err *e)
{
    static const char *const formats[] = {"yaml", "csv", "json", NULL};
    static void (*const printers[])(struct buf *) = {questions_yaml, questions_csv, questions_json};
    int format = audit_pick_format(call, formats, e);
    if (format < 0)
        return format;
    AUTO_BUF struct buf text = {0};
    printers[format](&text);
    return audit_print(&text, EXIT_SUCCESS, e);
}
