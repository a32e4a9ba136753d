/* `audit scan`. */
#include <fcntl.h>

#include "audit/print.h"
#include "audit/run.h"
#include "audit/scan/report.h"
#include "base/file.h"
#include "base/text.h"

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

static int scan_everything(const struct call *call, struct scan *scan, struct state_reader *reader,
                           struct err *e)
{
    state_ignore(reader, call_value(call, "marks"));
    state_ignore(reader, call_value(call, "trace"));
    state_ignore(reader, call_value(call, "ledger"));
    const char *place;
    for (size_t i = 0; (place = call_value_at(call, "state", i)); i++) {
        if (state_read(reader, place, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < call->operand_count; i++) {
        if (state_read(reader, call->operands[i], e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; (place = call_value_at(call, "trace", i)); i++) {
        if (scan_trace_file(scan, place, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int print_scan(const struct scan *scan, const struct state_reader *reader,
                      const struct ledger *listed, bool as_json, struct err *e)
{
    AUTO_JSON json_t *report = scan_report(scan, reader, listed);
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
    if (status >= 0 && reader->unopened_count)
        return err_set(e, -EIO, "the scan is incomplete: %zu place%s could not be read",
                       reader->unopened_count, plural(reader->unopened_count));
    return status;
}

int audit_scan(const struct call *call, struct err *e)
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
    AUTO(state_reader_free)
    struct state_reader reader = {scan_value, &scan, .max_unpacked = STATE_DEFAULT_MAX_UNPACKED};
    if (call_has(call, "max-unpacked") &&
        size_parse(call_value(call, "max-unpacked"), &reader.max_unpacked, e) < 0)
        return err_code(e);
    if ((ledger_path && ledger_load(ledger_path, &ledger, e) < 0) ||
        load_marks(call_value(call, "marks"), &marks, e) < 0 || scan_begin(&scan, &marks, e) < 0 ||
        scan_everything(call, &scan, &reader, e) < 0)
        return err_code(e);
    return print_scan(&scan, &reader, ledger_path ? &ledger : NULL,
                      text_equal(formats[format], "json"), e);
}
