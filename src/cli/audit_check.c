/* The audit commands that work on a ledger: check, init and questions. */
#include <fcntl.h>
#include <string.h>

#include "audit/report.h"
#include "audit/templates.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/audit.h"

int audit_pick_format(const struct call *call, const char *const *formats, struct err *e)
{
    const char *asked = call_value(call, "format");
    if (call_has(call, "json") && asked && strcasecmp(asked, "json") != 0)
        return err_wrong_call(e, "--json and --format %s contradict each other", asked);
    if (!asked)
        asked = call_has(call, "json") ? "json" : formats[0];
    struct nearest nearest = {0};
    for (int i = 0; formats[i]; i++) {
        if (strcasecmp(asked, formats[i]) == 0)
            return i;
        nearest_offer(&nearest, asked, formats[i]);
    }
    return err_wrong_call(e, "there is no format \"%s\"; did you mean %s?", asked, nearest.word);
}

static const char *shown_name(const char *path)
{
    return text_equal(path, "-") ? "stdin" : path;
}

int audit_load_ledger(const char *path, struct ledger *out, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    int status = text_equal(path, "-") ? file_read_fd(STDIN_FILENO, LEDGER_MAX_BYTES, &bytes, e)
                                       : file_read(AT_FDCWD, path, LEDGER_MAX_BYTES, &bytes, e);
    if (status < 0)
        return status;
    if (ledger_parse(buf_text(&bytes), bytes.length, path, out, e) < 0)
        return err_wrap(e, "%s", shown_name(path));
    return 0;
}

int audit_print(const struct buf *text, int status, struct err *e)
{
    if (buf_check(text, e) < 0)
        return err_code(e);
    int written = io_write(STDOUT_FILENO, buf_text(text), text->length);
    return written < 0 && written != -EPIPE ? err_sys(e, "writing the output") : status;
}

static int run_check(const struct call *call, struct err *e)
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

    const char *path = call->operands[0];
    AUTO(ledger_free) struct ledger ledger = {0};
    if (audit_load_ledger(path, &ledger, e) < 0)
        return err_code(e);
    if (tenancy)
        ledger.tenancy = tenancy;

    char now[CLOCK_TEXT_SIZE], today[DATE_SIZE];
    TEXT_COPY(today, clock_format(now, clock_wall_ms()));
    AUTO(report_free) struct report report = {0};
    if (report_make(&ledger, shown_name(path), today, &report, e) < 0)
        return err_wrap(e, "%s", shown_name(path));
    AUTO_BUF struct buf text = {0};
    printers[format](&text, &report);
    return audit_print(&text, report.failing ? EXIT_FINDING : EXIT_SUCCESS, e);
}

static int run_init(const struct call *call, struct err *e)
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

static int run_questions(const struct call *call, struct err *e)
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

static const struct flag check_flags[] = {
    {"format", "FORMAT", .help = "table (the default), json, sarif or html"},
    FLAG_JSON,
    {"tenancy", "multi|single", .help = "overrides the ledger's (default: multi)"},
    {0},
};

static const struct flag questions_flags[] = {
    {"format", "FORMAT", .help = "yaml (the default), csv or json"},
    FLAG_JSON,
    {0},
};

static const struct command audit_ledger_commands[] = {
    {.name = "audit check",
     .operands = "LEDGER",
     .summary = "Judge a ledger of the values that leave a harness's guests",
     .details = "LEDGER is YAML, JSON or CSV; - reads standard input. Exits with 1 on a defect\n"
                "that is not accepted.",
     .flags = {check_flags},
     .min_operands = 1,
     .max_operands = 1,
     .run = run_check},
    {.name = "audit init",
     .operands = "[FILE]",
     .summary = "Write a commented starter ledger",
     .details = "Without FILE it goes to standard output. An existing file is never replaced.",
     .max_operands = 1,
     .run = run_init},
    {.name = "audit questions",
     .summary = "Print what to ask a sandbox vendor",
     .details = "The form is a ledger: once it is filled in, `firsthand audit check` judges it.",
     .flags = {questions_flags},
     .run = run_questions},
    {0},
};
REGISTER_COMMANDS(audit_ledger_commands);
