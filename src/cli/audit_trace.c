/* The audit commands that find a harness's crossing fields: mark and scan. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "audit/filter.h"
#include "audit/print.h"
#include "audit/relay.h"
#include "audit/scan_report.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/audit.h"

enum { MAX_PATTERNS = 1024, READ_SIZE = 1024 * 1024 };

struct patterns {
    struct buf text;
    const char *list[MAX_PATTERNS + 1];
};

static void patterns_free(struct patterns *patterns)
{
    buf_free(&patterns->text);
}

static int read_patterns(const struct call *call, const char *flag, struct patterns *out,
                         struct err *e)
{
    const char *value;
    for (size_t i = 0; (value = call_value_at(call, flag, i)); i++)
        buf_format(&out->text, "%s,", value);
    if (out->text.length == 0)
        return buf_check(&out->text, e);
    size_t count = 0;
    for (char *rest, *name = strtok_r(out->text.bytes, ",", &rest); name;
         name = strtok_r(NULL, ",", &rest)) {
        if (count == MAX_PATTERNS)
            return err_wrong_call(e, "--%s takes at most %d names", flag, MAX_PATTERNS);
        out->list[count++] = name + strspn(name, " ");
    }
    return buf_check(&out->text, e);
}

/* Each read is answered at once, since the other end may wait for that before it sends more. */
static int mark_what_arrived(struct filter *filter, struct buf *pending, bool is_last,
                             struct err *e)
{
    AUTO_BUF struct buf marked = {0};
    if (marker_lock(filter->marker, e) < 0)
        return err_code(e);
    buf_consume(pending, filter_text(filter, buf_text(pending), pending->length, is_last, &marked));
    if (marker_save(filter->marker, e) < 0 || buf_check(&marked, e) < 0)
        return err_code(e);
    if (io_write(STDOUT_FILENO, buf_text(&marked), marked.length) < 0)
        return err_sys(e, "writing the output");
    if (pending->length > FILTER_MAX_MESSAGE)
        return err_set(e, -EFBIG, "line %zu: a report is longer than %d MiB", filter->lines + 1,
                       (int)(FILTER_MAX_MESSAGE / MIB));
    return 0;
}

static int run_filter(struct marker *marker, struct err *e)
{
    struct filter filter = {.marker = marker};
    AUTO_BUF struct buf pending = {0};
    for (ssize_t got = 1; got > 0;) {
        char *room = buf_extend(&pending, READ_SIZE);
        if (!room)
            return err_no_memory(e);
        if ((got = read(STDIN_FILENO, room, READ_SIZE)) < 0)
            return err_sys(e, "reading the input");
        buf_truncate(&pending, pending.length - READ_SIZE + (size_t)got);
        if (mark_what_arrived(&filter, &pending, got == 0, e) < 0)
            return err_code(e);
    }
    if (filter.unmarked)
        fprintf(stderr,
                "firsthand: passed on %zu line%s unmarked, first line %zu: not JSON or key=value\n",
                filter.unmarked, plural(filter.unmarked), filter.first_unmarked);
    return filter.unmarked && !marker->marked ? EXIT_FINDING : EXIT_SUCCESS;
}

static int run_relay(const struct call *call, struct marker *marker, struct err *e)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    AUTO(relay_stop_drop) struct relay *relay = NULL;
    if (relay_start(call_value(call, "listen"), call_value(call, "upstream"), marker, &relay, e) <
        0)
        return err_code(e);
    printf("%s\n", relay_url(relay));
    fflush(stdout);
    sigwait(&stops, &(int){0});
    return EXIT_SUCCESS;
}

static int run_mark(const struct call *call, struct err *e)
{
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (call_has(call, "listen") != call_has(call, "upstream"))
        return err_wrong_call(e, "--listen and --upstream go together");
    AUTO(patterns_free) struct patterns only = {0}, skip = {0};
    if (read_patterns(call, "only", &only, e) < 0 || read_patterns(call, "skip", &skip, e) < 0)
        return err_code(e);
    AUTO(marker_close) struct marker marker = {.fd = -1, .only = only.list, .skip = skip.list};
    if (marker_open(&marker, call_value(call, "marks"), e) < 0)
        return err_code(e);
    return call_has(call, "listen") ? run_relay(call, &marker, e) : run_filter(&marker, e);
}

static int load_marks(const char *path, struct marks *out, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    if (file_read(AT_FDCWD, path, 2 * MARKS_MAX_BYTES, &bytes, e) < 0)
        return err_code(e);
    if (marks_parse(out, buf_text(&bytes), bytes.length, e) < 0)
        return err_wrap(e, "%s", path);
    if (!out->names && !out->untraced)
        return err_set(e, -ENODATA, "%s holds no marks: no report passed through `audit mark`",
                       path);
    return 0;
}

static int scan_everything(const struct call *call, struct scan *scan, struct err *e)
{
    scan_ignore(scan, call_value(call, "marks"));
    scan_ignore(scan, call_value(call, "trace"));
    scan_ignore(scan, call_value(call, "ledger"));
    const char *place;
    for (size_t i = 0; (place = call_value_at(call, "state", i)); i++) {
        if (scan_state(scan, place, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < call->operand_count; i++) {
        if (scan_state(scan, call->operands[i], e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; (place = call_value_at(call, "trace", i)); i++) {
        if (scan_trace_file(scan, place, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int print_scan(const struct scan *scan, const struct ledger *listed, bool as_json,
                      struct err *e)
{
    AUTO_JSON json_t *report = scan_report(scan, listed);
    if (!report)
        return err_no_memory(e);
    AUTO_BUF struct buf text = {0};
    if (as_json)
        print_document(&text, json_incref(report));
    else if (listed)
        scan_report_comparison(&text, report);
    else
        scan_report_yaml(&text, report);
    bool disagrees = json_array_size(json_object_get(report, "problems")) > 0;
    int status = audit_print(&text, disagrees ? EXIT_FINDING : EXIT_SUCCESS, e);
    if (status >= 0 && scan->unread_count)
        return err_set(e, -EIO, "the scan is incomplete: %zu place%s could not be read",
                       scan->unread_count, plural(scan->unread_count));
    return status;
}

static int run_scan(const struct call *call, struct err *e)
{
    static const char *const formats[] = {"yaml", "json", NULL};
    int format = audit_pick_format(call, formats, e);
    if (format < 0)
        return format;
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (!call_has(call, "state") && !call_has(call, "trace") && call->operand_count == 0)
        return err_wrong_call(e, "say where to look, with --state PLACE or --trace FILE");

    const char *ledger_path = call_value(call, "ledger");
    AUTO(ledger_free) struct ledger ledger = {0};
    AUTO(marks_free) struct marks marks = {0};
    AUTO(scan_free) struct scan scan = {0};
    if ((ledger_path && audit_load_ledger(ledger_path, &ledger, e) < 0) ||
        load_marks(call_value(call, "marks"), &marks, e) < 0 || scan_begin(&scan, &marks, e) < 0 ||
        scan_everything(call, &scan, e) < 0)
        return err_code(e);
    return print_scan(&scan, ledger_path ? &ledger : NULL, text_equal(formats[format], "json"), e);
}

static const struct flag mark_flags[] = {
    {"marks", "FILE", .help = "add each field's name and mark to this file"},
    {"only", "NAMES", .help = "mark only these fields (commas; * matches)"},
    {"skip", "NAMES", .help = "leave these fields as they are"},
    {"listen", "HOST:PORT", .help = "be an HTTP relay, and print its URL"},
    {"upstream", "URL", .help = "where the relay sends the marked requests"},
    {0},
};

static const struct flag scan_flags[] = {
    {"marks", "FILE", .help = "the file that `audit mark` wrote"},
    {"state", "PLACE", .help = "a directory, file, SQLite file or postgres:// URL"},
    {"trace", "FILE", .help = "an `strace -f -y -s 4096` log of the orchestrator"},
    {"ledger", "FILE", .help = "compare with this ledger instead of printing one"},
    {"format", "FORMAT", .help = "yaml (the default) or json"},
    FLAG_JSON,
    {0},
};

static const struct command audit_trace_commands[] = {
    {.name = "audit mark",
     .summary = "Replace the values in a test guest's reports with unique marks",
     .details = "A filter for the reporting path of a guest in your own test deployment. It reads\n"
                "JSON, JSON Lines or key=value lines, and changes each value to a harmless one of\n"
                "the same shape, which `firsthand audit scan` can find again.",
     .flags = {mark_flags},
     .run = run_mark},
    {.name = "audit scan",
     .operands = "[PLACE...]",
     .summary = "Find which marks a harness stored or used",
     .details = "Prints a ledger of the fields whose marks it finds. It only reads. With --ledger\n"
                "it exits with 1 on a stored field that is not listed, or is listed as derived.",
     .flags = {scan_flags},
     .max_operands = ANY_NUMBER,
     .run = run_scan},
    {0},
};
REGISTER_COMMANDS(audit_trace_commands);
