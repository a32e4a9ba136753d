/* `audit scan`. */
#include <fcntl.h>

#include "audit/evidence/evidence.h"
#include "audit/print.h"
#include "audit/run.h"
#include "audit/scan/scan.h"
#include "base/file.h"
#include "base/text.h"

#define BLIND_SPOTS                                                                                \
    "A scan cannot see keys, booleans, values that the host hashed or otherwise transformed, or "  \
    "decisions that copy no bytes; `audit probe` sees all but keys. It covers only what this run " \
    "reported."

static int load_marks(const char *path, struct marks *out, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    if (file_read(AT_FDCWD, path, 2 * MARKS_MAX_BYTES, &bytes, e) < 0)
        return err_code(e);
    if (marks_parse(out, buf_text(&bytes), bytes.length, e) < 0)
        return err_wrap(e, "%s", path);
    if (out->plan)
        return err_set(e, -EBUSY, "%s belongs to a probe, which is running or was killed", path);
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
    for (size_t i = 0; (place = state_place_at(call, i)); i++) {
        if (state_read(reader, place, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; (place = call_value_at(call, "trace", i)); i++) {
        if (scan_trace_file(scan, place, e) < 0)
            return err_code(e);
    }
    return scan->failed ? err_no_memory(e) : 0;
}

static void report_field(const struct scanned_field *field, struct evidence *evidence)
{
    static const char *const action_texts[ACTION_COUNT] = {
        "opened as a path", "run as an argument", "connected to", "requested as a URL", "sent on"};
    AUTO_BUF struct buf places = {0}, note = {0};
    for (const struct sighting *s = field->stored; s < field->stored + field->stored_count; s++) {
        list_add(&places, ", ", s->place);
        list_add(&note, "; ", "stored ");
        buf_format(&note, "%s%s in %s", s->form, text_after(s->form, "in ") ? "," : "",
                   s->source ? s->source : s->place);
    }
    if (field->stored_in_more)
        list_add(&note, "; ", "stored in more places than are listed");
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        if (field->actions & 1U << action)
            list_add(&note, "; ", action_texts[action]);
    }
    if (!field->is_certain)
        list_add(&note, "; ", "its mark is a short number, so this may be a coincidence");
    /* Bytes that were only sent on may be a reply to the tenant, or a row on its way to a database.
     */
    enum trace_kind kind = field->actions & ~(1U << ACTION_SENT) ? TRACE_LOCATED
                           : field->stored_count                 ? TRACE_COPIED
                                                                 : TRACE_SENT;
    evidence_add_field(evidence, field->name, kind, &places, &note);
}

/* Returns the summary. */
static json_t *report_scan(const struct scan *scan, struct evidence *evidence)
{
    for (const struct scanned_field *f = scan->fields; f < scan->fields + scan->count; f++) {
        if (f->stored_count || f->actions)
            report_field(f, evidence);
        else
            evidence_add_clear(evidence, evidence->untraced, f->name,
                               "not found; the host dropped or transformed it");
    }
    evidence_add_unmarked(evidence, scan->marks);
    char size[UNITS_TEXT_SIZE], why[80];
    TEXT_FORMAT(why, "strace cut %zu string%s short; raise its -s", scan->truncated_strings,
                plural(scan->truncated_strings));
    if (scan->truncated_strings)
        evidence_add_unread(evidence, "the trace", why);
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "Found %zu of %zu marked field%s in %s of state. " BLIND_SPOTS,
               json_array_size(evidence->fields), scan->count, plural(scan->count),
               size_format(size, scan->bytes));
    return json_pack("{sI sI ss}", "marked", (json_int_t)scan->count, "bytes",
                     (json_int_t)scan->bytes, "text", buf_text(&text));
}

int audit_scan(const struct call *call, struct err *e)
{
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (!state_place_at(call, 0) && !call_has(call, "trace"))
        return err_wrong_call(e, "say where to look, with --state PLACE or --trace FILE");
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(marks_free) struct marks marks = {0};
    AUTO(scan_free) struct scan scan = {0};
    AUTO(state_reader_free) struct state_reader reader = {.visit = scan_value, .context = &scan};
    if (state_max_unpacked(call, &reader.max_unpacked, e) < 0 ||
        evidence_begin(call, &evidence, e) < 0 ||
        load_marks(call_value(call, "marks"), &marks, e) < 0 || scan_begin(&scan, &marks, e) < 0 ||
        scan_everything(call, &scan, &reader, e) < 0)
        return err_code(e);
    json_t *summary = report_scan(&scan, &evidence);
    evidence_add_all_unread(&evidence, &reader);
    return evidence_finish(&evidence, summary, e);
}
