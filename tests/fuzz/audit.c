/* Ledgers, marks files, and the state that a scan or a probe reads. */
#include <archive.h>
#include <archive_entry.h>
#include <sys/param.h>
#include <zlib.h>

#include "audit/check/report.h"
#include "audit/ledger/templates.h"
#include "audit/probe/reading.h"
#include "audit/scan/scan.h"
#include "audit/state/readers.h"
#include "tests/fuzz/fuzz.h"

static bool parse_ledger(const uint8_t *bytes, size_t length)
{
    AUTO(ledger_free) struct ledger ledger = {0}, again = {0};
    AUTO(report_free) struct report report = {0};
    if (ledger_parse(bytes, length, "-", &ledger, &fuzz_error) < 0 ||
        report_make(&ledger, "-", "2030-01-01", SEVERITY_LOW, &report, &fuzz_error) < 0)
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
        EXPECT(judge(&again.fields[i], again.tenancy, "", SEVERITY_LOW).verdict ==
               report.findings[i].verdict);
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
    SEED(MARK("long number", "123456789012345678901234567890"));
    SEED(
        "{\"version\":2,\"alter\":{},\"run\":\"1\"}\n{\"version\":2,\"status\":404,\"run\":\"1\"}\n"
        "{\"version\":2,\"name\":\"a\",\"kind\":1,\"value\":\"7\",\"run\":\"1\"}\n");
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

/* Whatever a stored value is, unpacking it ends, and each part that is given is whole. */
static bool parse_packed_state(const uint8_t *bytes, size_t length)
{
    AUTO(reading_free) struct reading reading = {0};
    AUTO(places_free) struct places places = {0};
    AUTO(state_reader_free)
    struct state_reader reader = {reading_add, &reading, .max_unpacked = 64 * KIB};
    state_read_value(&reader, &(struct state_place){.name = "t.c"}, bytes, length);
    EXPECT(!reader.failed && reader.layers == 0 && !reading.is_open);
    EXPECT(places_learn_words(&places, &reading, &reading, &fuzz_error) == 0);
    EXPECT(reading_settle(&reading, &places, &fuzz_error) == 0);
    return !reader.unread;
}

static void seed_packed_state(void)
{
    static const char text[] = "2030-01-02T03:04:05.5 run=ab-cd ok";
    static const int formats[] = {ARCHIVE_FORMAT_TAR_USTAR, ARCHIVE_FORMAT_ZIP};
    uint8_t plain[4096], packed[sizeof plain];
    SEED(text);
    for (size_t i = 0, used; i < COUNT_OF(formats); i++) {
        struct archive *archive = archive_write_new();
        struct archive_entry *entry = archive_entry_new();
        archive_write_set_format(archive, formats[i]);
        archive_write_set_bytes_in_last_block(archive, 1);
        archive_write_open_memory(archive, plain, sizeof plain, &used);
        archive_entry_set_pathname(entry, "run-1/12:30:00.log");
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, sizeof text);
        archive_write_header(archive, entry);
        archive_write_data(archive, text, sizeof text);
        archive_write_free(archive);
        archive_entry_free(entry);
        fuzz_seed(plain, used);
        uLongf size = sizeof packed;
        EXPECT(compress(packed, &size, plain, used) == Z_OK);
        fuzz_seed(packed, size);
    }
}
FUZZ_TARGET(packed_state)
