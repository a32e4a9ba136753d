/* `firsthand top`: the running sandboxes, by what they use. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/live_usage.h"
#include "client/operator.h"
#include "client/reconnect.h"
#include "command/screen.h"
#include "command/sorting.h"

enum { REFRESH_MS = 2 * SECOND_MS, LINES_BESIDE_ROWS = 4, SHORTEST_NAME = 16 };
enum order { BY_CPU, BY_MEMORY }; /* as --sort lists them */

/* A narrow terminal loses columns from the right. */
static const struct column columns[] = {
    {"project", "project", CELL_PLAIN},          {"name", "sandbox", CELL_PLAIN},
    {"cpu %", "usage.cpuPercent", CELL_PLAIN},   {"cpu time", "usage.cpuMs", CELL_DURATION},
    {"memory", "memoryOfSize", CELL_PLAIN},      {"oom kills", "usage.oomKills", CELL_PLAIN},
    {"disk", "usage.diskBytes", CELL_SIZE},      {"net in", "usage.ingressBytes", CELL_SIZE},
    {"net out", "usage.egressBytes", CELL_SIZE}, {0},
};

struct top {
    const struct call *call;
    struct client *client;
    size_t order;
    json_t *sessions;
    int64_t away_since; /* on the steady clock, or 0 while the daemon answers */
};

static void top_free(struct top *top)
{
    client_close_drop(&top->client);
    json_decref(top->sessions);
}

static int compare_usage(const json_t *a, const json_t *b, const char *key)
{
    return compare_largest_first(json_object_get(a, "usage"), json_object_get(b, "usage"), key);
}

static int by_memory(const json_t *a, const json_t *b)
{
    int order = compare_usage(a, b, "memoryBytes");
    return order ? order : compare_naturally(a, b, "sandbox");
}

static int by_cpu(const json_t *a, const json_t *b)
{
    int order = compare_usage(a, b, "cpuPercent");
    order = order ? order : compare_usage(a, b, "cpuMs");
    return order ? order : compare_naturally(a, b, "sandbox");
}

static int sort(const struct top *top, struct err *e)
{
    return sort_rows(top->sessions, top->order == BY_MEMORY ? by_memory : by_cpu, e);
}

/* A long name loses its middle, since those of a batch differ at the end. */
static json_t *shortened(const char *name, size_t limit)
{
    size_t length = name ? strlen(name) : 0, end = limit / 2;
    if (length <= limit)
        return json_string_of(name);
    return json_sprintf("%.*s~%s", (int)(limit - end - 1), name, name + length - end);
}

static json_t *row_of(json_t *session, size_t name_limit)
{
    char used[UNITS_TEXT_SIZE] = "-", size[UNITS_TEXT_SIZE];
    json_t *usage = json_object_get(session, "usage");
    /* A session has zeros until its first measurement, and every guest uses some memory. */
    if (json_int(usage, "memoryBytes") > 0)
        size_format(used, (uint64_t)json_int(usage, "memoryBytes"));
    else
        usage = NULL;
    size_format(size, (uint64_t)json_int(session, "memory") * MIB);
    return json_pack("{so* so* sO* ss++}", "project",
                     shortened(json_text(session, "project"), name_limit), "sandbox",
                     shortened(json_text(session, "sandbox"), name_limit), "usage", usage,
                     "memoryOfSize", used, " / ", size);
}

static size_t widest_line(const char *text)
{
    size_t widest = 0;
    for (size_t length; *text; text += length + 1) {
        length = strcspn(text, "\n");
        widest = length > widest ? length : widest;
    }
    return widest;
}

/* Appends a heading and the first `room.rows` sessions, in as many whole columns as fit. */
static int add_table(struct buf *out, const struct top *top, struct screen_size room, struct err *e)
{
    AUTO_JSON json_t *rows = json_array();
    size_t name_limit = room.columns / 4 > SHORTEST_NAME ? room.columns / 4 : SHORTEST_NAME;
    for (size_t i = 0; i < json_array_size(top->sessions) && i < room.rows; i++) {
        if (json_array_append_new(rows, row_of(json_array_get(top->sessions, i), name_limit)) < 0)
            return err_no_memory(e);
    }
    struct column shown[COUNT_OF(columns)];
    size_t first = !call_has(top->call, "all-projects"), start = out->length;
    memcpy(shown, columns, sizeof shown);
    for (size_t end = COUNT_OF(shown) - 1;; shown[--end] = (struct column){0}) {
        buf_truncate(out, start);
        if (format_table(out, shown + first, rows, e) < 0)
            return err_code(e);
        if (end == first + 1 || widest_line(buf_text(out) + start) <= room.columns)
            return 0;
    }
}

static void add_summary(struct buf *out, const struct top *top)
{
    int64_t percent = 0, bytes = 0;
    char size[UNITS_TEXT_SIZE];
    size_t index;
    json_t *session;
    json_array_foreach (top->sessions, index, session) {
        percent += json_int(json_object_get(session, "usage"), "cpuPercent");
        bytes += json_int(json_object_get(session, "usage"), "memoryBytes");
    }
    buf_format(out, "%zu running, measured by the host: %jd%% of a core, %s of memory",
               json_array_size(top->sessions), (intmax_t)percent,
               size_format(size, (uint64_t)bytes));
}

static int draw(const struct top *top, struct err *e)
{
    AUTO_BUF struct buf lines = {0};
    struct screen_size room = screen_size();
    size_t count = json_array_size(top->sessions);
    room.rows = room.rows > LINES_BESIDE_ROWS ? room.rows - LINES_BESIDE_ROWS : 1;
    add_summary(&lines, top);
    buf_format(&lines, "\n%s\n",
               top->away_since           ? "The daemon is away, so these figures are old. q quits."
               : top->order == BY_MEMORY ? "By memory. c sorts by CPU, and q quits."
                                         : "By CPU. m sorts by memory, and q quits.");
    if (sort(top, e) < 0 || add_table(&lines, top, room, e) < 0)
        return err_code(e);
    if (count > room.rows)
        buf_format(&lines, "and %zu more", count - room.rows);
    else if (client_is_operator(top->client) && !operator_view_is_asked_for(top->call))
        buf_add_text(&lines, "This is the operator's own project; --all-projects shows every one.");
    return buf_check(&lines, e) < 0 ? err_code(e) : screen_draw(buf_text(&lines), e);
}

/* The last figures stay for as long as a reload may take. */
static int refresh(struct top *top, struct err *e)
{
    json_t *sessions = NULL;
    if (live_usage_fetch(top->call, top->client, &sessions, e) == 0) {
        json_decref(top->sessions);
        top->sessions = sessions;
        top->away_since = 0;
        return 0;
    }
    if (!top->away_since)
        top->away_since = clock_steady_ms();
    bool may_return = client_lost_daemon(top->client) &&
                      clock_steady_ms() - top->away_since < RECONNECT_TIMEOUT_MS;
    return may_return ? 0 : err_code(e);
}

static int redraw_until_quit(struct top *top, struct err *e)
{
    int64_t refresh_at = clock_steady_ms() + REFRESH_MS;
    for (int key; (key = screen_await_key(refresh_at)) != 'q';) {
        if (key == 'c' || key == 'm')
            top->order = key == 'm' ? BY_MEMORY : BY_CPU;
        if (key == SCREEN_TIMED_OUT) {
            if (refresh(top, e) < 0)
                return err_code(e);
            refresh_at = clock_steady_ms() + REFRESH_MS;
        }
        if (draw(top, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* The summary goes to standard error, so that a pipe gets a table like any other. */
static int print_once(const struct top *top, struct err *e)
{
    AUTO_BUF struct buf summary = {0}, table = {0};
    if (sort(top, e) < 0)
        return err_code(e);
    if (call_has(top->call, "json"))
        return print_json(top->sessions, e);
    if (add_table(&table, top, (struct screen_size){SIZE_MAX, SIZE_MAX}, e) < 0)
        return err_code(e);
    add_summary(&summary, top);
    print_notice("%s", buf_text(&summary));
    fputs(buf_text(&table), stdout);
    return 0;
}

static int show_top(const struct call *call, struct err *e)
{
    AUTO(top_free) struct top top = {.call = call, .order = BY_CPU};
    if (call_choice(call, "sort", &top.order, e) < 0 ||
        client_open_for_view(call, &top.client, e) < 0 ||
        live_usage_fetch(call, top.client, &top.sessions, e) < 0)
        return err_code(e);
    int result;
    if (call_has(call, "once") || call_has(call, "json") || !screen_is_available()) {
        result = print_once(&top, e);
    } else {
        screen_open();
        result = redraw_until_quit(&top, e);
        screen_close();
    }
    if (result == 0)
        operator_hint_at_other_projects(call, top.client);
    return result;
}

static const struct flag top_flags[] = {
    {"sort", "cpu|memory", .help = "put those first that use most of this (cpu)"},
    {"once", .help = "print the figures once, as into a pipe"},
    FLAG_PROJECT,
    FLAG_ALL_PROJECTS,
    FLAG_JSON,
    {0},
};

static const struct command top_commands[] = {
    {
        .name = "top",
        .summary = "Show what each running sandbox uses",
        .details =
            "The host measures every figure, every 5 seconds, and no guest is asked. 100% is\n"
            "one core. Memory includes the page cache. Disk is what was written and is in no\n"
            "snapshot yet.\n\n"
            "On a terminal it redraws until you press q; c and m change the order.",
        .flags = {top_flags, tenant_flags},
        .run = show_top,
    },
    {0},
};
REGISTER_COMMANDS(top_commands);
