/* Ledgers, the marking filter, and what a scan reads. */
#include <sys/param.h>

#include "audit/check/report.h"
#include "audit/ledger/templates.h"
#include "audit/mark/filter.h"
#include "audit/scan/scan.h"
#include "tests/fuzz/fuzz.h"

static bool parse_ledger(const uint8_t *bytes, size_t length)
{
    AUTO(ledger_free) struct ledger ledger = {0}, again = {0};
    AUTO(report_free) struct report report = {0};
    if (ledger_parse(bytes, length, "-", &ledger, &fuzz_error) < 0 ||
        report_make(&ledger, "-", "2030-01-01", &report, &fuzz_error) < 0)
        return false;
    AUTO_BUF struct buf table = {0}, page = {0}, sarif = {0}, json = {0};
    report_table(&table, &report);
    report_html(&page, &report);
    report_sarif(&sarif, &report);
    report_json(&json, &report);
    EXPECT(!table.failed && !page.failed && !sarif.failed && !json.failed);
    EXPECT(!strchr(table.bytes, '\x1b') && !strstr(page.bytes, "<script"));
    EXPECT(ledger_parse(json.bytes, json.length, "-", &again, &fuzz_error) == 0);
    EXPECT(again.count == ledger.count);
    for (size_t i = 0; i < again.count; i++)
        EXPECT(judge(&again.fields[i], again.tenancy, "").verdict == report.findings[i].verdict);
    return true;
}

static void seed_ledger(void)
{
    AUTO_BUF struct buf starter = {0};
    template_starter(&starter);
    fuzz_seed_from(&starter);
    SEED("Title\r\nname;used_for;guard;claim;accepted;accepted_until;Owner\r\n"
         "<script>;\"locate decide\";secret;Y;later;31.12.2999;Ann\r\n");
    SEED("{\"tenancy\": \"single\", \"fields\": [{\"name\": \"\\ud83d\\ude00\", \"used_for\": "
         "[\"verify\"], \"guard\": \"signed\", \"key_in_guest\": false, \"read_by\": \"a, b\"}]}");
    SEED("x-a: &a {used_for: display, bounded: no}\nfields:\n- {<<: *a, name: b}\n");
}
FUZZ_TARGET(ledger)

static void count_match(void *found, const struct match *match)
{
    ++*(size_t *)found;
}

static void expect_each_mark_in(const struct marks *marks, const struct buf *text)
{
    const char *token;
    json_t *name;
    json_object_foreach (marks->names, token, name)
        EXPECT(memmem(text->bytes, text->length, token, strlen(token)));
}

static bool parse_reports(const uint8_t *bytes, size_t length)
{
    AUTO(marker_close) struct marker marker = {.fd = -1};
    AUTO(marks_free) struct marks saved = {0};
    AUTO_BUF struct buf marked = {0};
    struct filter filter = {.marker = &marker};
    size_t used = filter_text(&filter, (const char *)bytes, length / 2, false, &marked);
    EXPECT(filter_text(&filter, (const char *)bytes + used, length - used, true, &marked) ==
           length - used);
    EXPECT(!marked.failed && !marker.unsaved.failed);
    EXPECT(marks_parse(&saved, buf_text(&marker.unsaved), marker.unsaved.length, &fuzz_error) == 0);
    EXPECT(json_object_size(saved.names) == marker.marked);
    expect_each_mark_in(&saved, &marked);

    AUTO_JSON json_t *before = json_loadb((const char *)bytes, length, 0, NULL);
    AUTO_JSON json_t *after =
        json_loadb(buf_text(&marked), marked.length, JSON_DECODE_INT_AS_REAL, NULL);
    EXPECT(!before || after || filter.unmarked);
    return marker.marked > 0;
}

static void seed_reports(void)
{
    SEED("{\"a\": {\"url\": \"s3://b/k.img?v=1\", \"size\": 1048576, \"ok\": true}, \"r\": [0.5, "
         "1e3],"
         " \"sum\": \"sha256:" SAMPLE_HEX "\", \"in\": \"{\\\"b\\\": \\\"c\\\"}\"}");
    SEED("at=2030-01-02T03:04:05.5Z ip='10.0.0.1:80' to=a@b.test\nkey = "
         "aGVsbG8sIHdvcmxkIGFnYWluIQ==\n");
}
FUZZ_TARGET(reports)

static bool parse_form(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO(marker_close) struct marker marker = {.fd = -1};
    AUTO_BUF struct buf marked = {0};
    filter_form(&marker, text, NULL, &marked);
    EXPECT(!marked.failed && !marker.unsaved.failed);
    expect_each_mark_in(&marker.marks, &marked);
    return marker.marked > 0;
}

static void seed_form(void)
{
    SEED("url=%2Fa%2Fb&size=1048576&text=x+y&flag");
}
FUZZ_TARGET(form)

#define MARK(name, token) "{\"version\":1,\"name\":\"" name "\",\"token\":\"" token "\"}\n"
#define MARKS MARK("a", "fhabcdefghijkl") MARK("b", "4321") MARK("c", SAMPLE_HEX)

/* Any token that a marks file can hold is found in itself. */
static bool parse_marks(const uint8_t *bytes, size_t length)
{
    AUTO(marks_free) struct marks marks = {0};
    AUTO(scan_free) struct scan scan = {0};
    if (marks_parse(&marks, bytes, length, &fuzz_error) < 0)
        return false;
    EXPECT(scan_begin(&scan, &marks, &fuzz_error) == 0);
    const char *token;
    json_t *name;
    json_object_foreach (marks.names, token, name) {
        size_t found = 0;
        matcher_scan(scan.matcher, token, strlen(token), 0, strlen(token), count_match, &found);
        EXPECT(found > 0);
    }
    return true;
}

static void seed_marks(void)
{
    SEED(MARKS "{\"version\":1,\"name\":\"d\",\"untraced\":\"a boolean\"}\n");
}
FUZZ_TARGET(marks)

static bool parse_scanned_text(const uint8_t *bytes, size_t length)
{
    static struct marks marks;
    static struct scan scan;
    if (!scan.matcher)
        EXPECT(marks_parse(&marks, MARKS, strlen(MARKS), &fuzz_error) == 0 &&
               scan_begin(&scan, &marks, &fuzz_error) == 0);
    size_t whole = 0, in_parts = 0, cut = length ? bytes[0] % length : 0;
    matcher_scan(scan.matcher, bytes, length, 0, length, count_match, &whole);
    matcher_scan(scan.matcher, bytes, MIN(length, cut + MATCHER_CONTEXT), 0, cut, count_match,
                 &in_parts);
    matcher_scan(scan.matcher, bytes, length, cut, length, count_match, &in_parts);
    EXPECT(whole == in_parts);

    AUTO_FREE char *line = fuzz_text(bytes, length);
    struct trace trace = {0};
    scan_trace_line(&scan, &trace, line);
    return whole > 0;
}

static void seed_scanned_text(void)
{
    SEED("[pid 7] 12:00:00 openat(3</d>, \"/\\303\\x41\\n/fhabcdefghijkl\"..., O_RDONLY) = 4");
    SEED("7 write(4<socket:[1]>, \"GET /?a=%3A4321 HTTP/1.1\\r\\n\", 9 <unfinished ...>");
    SEED("7 <... accept4 resumed>) = 5 34333231 %34%33%32%31");
    SEED("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAZmhhYmNk\r\nZWZnaGlqa2w=");
}
FUZZ_TARGET(scanned_text)
