#include "cli/metering.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "client/operator.h"

#define CSV_LIMIT (256 * MIB)

const struct flag metering_flags[] = {
    {"from", "TIME", .help = "the span's start (the start of this month)"},
    {"to", "TIME", .help = "the span's end (now)"},
    {"by-tag", "NAME", .help = "a row for each value of this tag"},
    {"interval", "minute|hour|day", .help = "a row for each of these in the span"},
    {"csv", .help = "print CSV, for spreadsheets"},
    FLAG_PROJECT,
    FLAG_ALL_PROJECTS,
    {0},
};

bool metering_is_asked_for(const struct call *call)
{
    for (const struct flag *flag = metering_flags; flag->name; flag++) {
        if (call_has(call, flag->name))
            return true;
    }
    return false;
}

static void build_path(struct buf *path, const struct call *call)
{
    buf_format(path, "%s/usage?format=%s", operator_view_is_asked_for(call) ? "/operator" : "/v1",
               call_has(call, "csv") ? "csv" : "json");
    query_add(path, "from", call_value(call, "from"));
    query_add(path, "to", call_value(call, "to"));
    query_add(path, "tag", call_value(call, "by-tag"));
    query_add(path, "interval", call_value(call, "interval"));
    query_add(path, "project", call_value(call, "project"));
}

static int take_csv(void *state, const void *bytes, size_t length, struct err *e)
{
    struct buf *text = state;
    if (length > CSV_LIMIT - text->length)
        return err_set(e, -EFBIG, "the daemon's answer is too long");
    buf_add(text, bytes, length);
    return buf_check(text, e);
}

/* Nothing is printed until the answer is whole, so that a bill cannot rest on half of it. */
static int print_csv(struct client *client, const char *path, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    struct client_request request = {
        .method = "GET", .path = path, .state = &text, .receive = take_csv};
    if (client_perform(client, &request, NULL, e) < 0)
        return err_code(e);
    if (isatty(STDOUT_FILENO))
        return print_text(&text, e);
    bool written = fwrite(buf_text(&text), 1, text.length, stdout) == text.length;
    return written || errno == EPIPE ? 0 : err_sys(e, "writing the output");
}

static json_t *in_units(const json_t *row, const char *key, double unit)
{
    return json_sprintf("%.3f", json_number_value(json_object_get(row, key)) / unit);
}

static int print_rows(const struct call *call, json_t *rows, struct err *e)
{
    static const struct column all[] = {
        {"from", "from", CELL_UTC_TIME},       {"to", "to", CELL_UTC_TIME},
        {"project", "project", CELL_PLAIN},    {"tag", "tag", CELL_PLAIN},
        {"sessions", "sessions", CELL_PLAIN},  {"cpu time", "cpuMs", CELL_DURATION},
        {"vcpu-h", "vcpuHours", CELL_PLAIN},   {"memory gib-h", "memoryGibHours", CELL_PLAIN},
        {"stored", "storedBytes", CELL_SIZE},  {"stored gib-h", "storedGibHours", CELL_PLAIN},
        {"net in", "ingressBytes", CELL_SIZE}, {"net out", "egressBytes", CELL_SIZE},
    };
    struct column shown[COUNT_OF(all) + 1] = {0};
    for (size_t i = 0, count = 0; i < COUNT_OF(all); i++) {
        if ((!text_equal(all[i].key, "project") || call_has(call, "all-projects")) &&
            (!text_equal(all[i].key, "tag") || call_has(call, "by-tag")))
            shown[count++] = all[i];
    }
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        json_t *hours = json_pack("{so so so}", "vcpuHours", in_units(row, "vcpuMs", HOUR_MS),
                                  "memoryGibHours", in_units(row, "memoryMibMs", 1024 * HOUR_MS),
                                  "storedGibHours", in_units(row, "storedByteHours", GIB));
        if (json_object_update_new(row, hours) < 0)
            return err_no_memory(e);
    }
    return print_table(shown, rows, e);
}

int metering_show(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL;
    AUTO_BUF struct buf path = {0};
    size_t interval;
    if (call_has(call, "csv") && call_has(call, "json"))
        return err_wrong_call(e, "give --csv or --json, not both");
    build_path(&path, call);
    if (buf_check(&path, e) < 0 || call_choice(call, "interval", &interval, e) < 0 ||
        client_open_for_view(call, &client, e) < 0)
        return err_code(e);
    if (call_has(call, "csv"))
        return print_csv(client, buf_text(&path), e);
    if (client_call(client, "GET", buf_text(&path), NULL, &reply, e) < 0)
        return err_code(e);
    return call_has(call, "json") ? print_json(reply, e)
                                  : print_rows(call, json_object_get(reply, "rows"), e);
}
