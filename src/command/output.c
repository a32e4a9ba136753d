#include "command/output.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define COLUMN_GAP 2
#define MESSAGE_SIZE 1024

int print_json(const json_t *value, struct err *e)
{
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    if (!text)
        return err_no_memory(e);
    puts(text);
    return 0;
}

static void add_escaped(struct buf *out, const char *text, size_t length)
{
    size_t start = out->length, size = 6 * length + 8;
    char *room = buf_extend(out, size);
    if (room)
        buf_truncate(out, start + strlen(text_escape(room, size, text, length)));
}

static void add_scalar(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        add_escaped(out, json_string_value(value), json_string_length(value));
    else if (json_is_boolean(value))
        buf_add_text(out, json_is_true(value) ? "yes" : "no");
    else
        json_append(out, value);
}

static void add_plain(struct buf *out, json_t *value)
{
    size_t index, start = out->length;
    const char *key;
    json_t *member;
    json_array_foreach (value, index, member) {
        buf_add_text(out, index ? ", " : "");
        add_scalar(out, member);
    }
    json_object_foreach (value, key, member) {
        buf_add_text(out, out->length > start ? ", " : "");
        add_escaped(out, key, strlen(key));
        buf_add_text(out, "=");
        add_scalar(out, member);
    }
    if (!json_is_array(value) && !json_is_object(value))
        add_scalar(out, value);
}

static void add_time(struct buf *out, int64_t ms)
{
    char text[CLOCK_TEXT_SIZE];
    time_t seconds = ms / SECOND_MS;
    struct tm local;
    if (localtime_r(&seconds, &local) && strftime(text, sizeof text, "%F %T", &local))
        buf_add_text(out, text);
}

static void add_utc_time(struct buf *out, int64_t ms)
{
    char text[CLOCK_TEXT_SIZE];
    buf_format(out, "%.*sZ", (int)strlen("2000-01-01T00:00"), clock_format(text, ms));
}

/* A duration is shown in its two largest units, such as "1h5m". */
static void add_duration(struct buf *out, int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{DAY_MS, "d"}, {HOUR_MS, "h"}, {MINUTE_MS, "m"}, {SECOND_MS, "s"}, {1, "ms"}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && ms < units[i].ms)
        i++;
    buf_format(out, "%jd%s", (intmax_t)(ms / units[i].ms), units[i].name);
    int64_t rest = i + 1 < COUNT_OF(units) ? ms % units[i].ms / units[i + 1].ms : 0;
    if (rest > 0)
        buf_format(out, "%jd%s", (intmax_t)rest, units[i + 1].name);
}

static bool is_guest_reported(const json_t *object, const char *key)
{
    size_t index;
    json_t *name;
    json_array_foreach (json_object_get(object, "guestReported"), index, name) {
        if (text_equal(json_string_value(name), key))
            return true;
    }
    return false;
}

void format_cell(struct buf *out, const struct column *column, const json_t *row)
{
    const char *key = column->key;
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        row = json_object_getn(row, key, (size_t)(dot - key));
    json_t *value = json_object_get(row, key);
    if (!value || json_is_null(value))
        return;

    char size[UNITS_TEXT_SIZE];
    if (column->kind == CELL_PLAIN || !json_is_integer(value))
        add_plain(out, value);
    else if (column->kind == CELL_SIZE)
        buf_add_text(out, size_format(size, (uint64_t)json_integer_value(value)));
    else if (column->kind == CELL_TIME)
        add_time(out, json_integer_value(value));
    else if (column->kind == CELL_UTC_TIME)
        add_utc_time(out, json_integer_value(value));
    else
        add_duration(out, json_integer_value(value));
    if (is_guest_reported(row, key))
        buf_add_text(out, " (guest-reported)");
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

/* `cells` holds NUL-terminated texts, row after row. */
static int add_aligned(struct buf *out, const struct buf *cells, size_t column_count, struct err *e)
{
    AUTO_FREE size_t *widths = calloc(column_count + 1, sizeof *widths);
    if (!widths || cells->failed)
        return err_no_memory(e);
    const char *start = buf_text(cells), *end = start + cells->length;
    size_t column = 0;
    for (const char *cell = start; cell < end; cell += strlen(cell) + 1) {
        if (count_characters(cell) > widths[column])
            widths[column] = count_characters(cell);
        column = column + 1 < column_count ? column + 1 : 0;
    }
    for (const char *cell = start; cell < end; cell += strlen(cell) + 1) {
        int padding = (int)(widths[column] - count_characters(cell)) + COLUMN_GAP;
        column = column + 1 < column_count ? column + 1 : 0;
        buf_format(out, "%s%*s", cell, column ? padding : 1, column ? "" : "\n");
    }
    return buf_check(out, e);
}

int format_table(struct buf *out, const struct column *columns, const json_t *rows, struct err *e)
{
    AUTO_BUF struct buf cells = {0};
    size_t count = 0, index;
    for (; columns[count].heading; count++) {
        for (const char *at = columns[count].heading; *at; at++)
            buf_add_u8(&cells, (uint8_t)toupper((unsigned char)*at));
        buf_add_u8(&cells, 0);
    }
    json_t *row;
    json_array_foreach (rows, index, row) {
        for (size_t i = 0; i < count; i++) {
            size_t start = cells.length;
            format_cell(&cells, &columns[i], row);
            buf_add_text(&cells, cells.length == start ? "-" : "");
            buf_add_u8(&cells, 0);
        }
    }
    return add_aligned(out, &cells, count, e);
}

int print_table(const struct column *columns, const json_t *rows, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    if (format_table(&text, columns, rows, e) < 0)
        return err_code(e);
    fputs(buf_text(&text), stdout);
    return 0;
}

int print_fields(const struct column *columns, const json_t *record, struct err *e)
{
    AUTO_BUF struct buf cells = {0}, text = {0};
    for (const struct column *column = columns; column->heading; column++) {
        size_t line_start = cells.length;
        buf_add(&cells, column->heading, strlen(column->heading) + 1);
        size_t value_start = cells.length;
        format_cell(&cells, column, record);
        if (cells.length == value_start)
            buf_truncate(&cells, line_start);
        else
            buf_add_u8(&cells, 0);
    }
    if (add_aligned(&text, &cells, 2, e) < 0)
        return err_code(e);
    fputs(buf_text(&text), stdout);
    return 0;
}

int print_result(const struct call *call, const struct column *columns, const json_t *value,
                 struct err *e)
{
    if (call_has(call, "json"))
        return print_json(value, e);
    return json_is_array(value) ? print_table(columns, value, e) : print_fields(columns, value, e);
}

int print_line(const char *text, struct err *e)
{
    AUTO_BUF struct buf line = {0};
    add_escaped(&line, text ? text : "-", text ? strlen(text) : 1);
    puts(buf_text(&line));
    return buf_check(&line, e);
}

int print_text(const struct buf *text, struct err *e)
{
    AUTO_BUF struct buf shown = {0};
    for (const char *at = buf_text(text); *at;) {
        size_t length = strcspn(at, "\"\r\n");
        add_escaped(&shown, at, length);
        at += length;
        if (at[0] == '\r' && at[1] != '\n')
            add_escaped(&shown, at++, 1);
        else if (*at)
            buf_add(&shown, at++, 1);
    }
    fputs(buf_text(&shown), stdout);
    return buf_check(&shown, e);
}

/* A message may quote a server or a file, so it is escaped, except for the `kept` characters. */
static void print_message(const char *text, const char *kept)
{
    fputs("firsthand: ", stderr);
    while (*text) {
        char shown[4 * MESSAGE_SIZE + 8];
        size_t length = strcspn(text, kept);
        fputs(text_escape(shown, sizeof shown, text, length), stderr);
        text += length;
        if (*text)
            fputc(*text++, stderr);
    }
    fputc('\n', stderr);
}

void print_error(const struct err *e)
{
    _Static_assert(sizeof e->text <= MESSAGE_SIZE, "an error's text fits a message");
    print_message(e->text, "\"\\\n");
}

void print_notice(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    print_message(text, "\"\n");
}
