#include "base/log.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
/* Every kind of token holds a JSON object, which starts like this in base64url and in hex. */
#define TOKEN_START "eyJ"
#define HEX_TOKEN_START "7b2276223a"

enum { SHORTEST_TOKEN = 32, MESSAGE_SIZE = 2048, FIELD_SIZE = 320 };

/* A line is one write of at most PIPE_BUF, so lines of several threads and processes stay whole. */
struct line {
    char text[PIPE_BUF];
    size_t length;
};

static _Thread_local char current_request[ID_SIZE];

void log_set_request(const char *request_id)
{
    TEXT_COPY(current_request, request_id ? request_id : "");
}

/* Leaves room for a closing quote and the newline. */
static bool add(struct line *line, const char *text, size_t length)
{
    if (line->length + length + strlen("\"\n") > sizeof line->text)
        return false;
    memcpy(line->text + line->length, text, length);
    line->length += length;
    return true;
}

/* Adds the first character, escape or token of an escaped text. Returns its length, 0 if full. */
static size_t add_piece(struct line *line, const char *text)
{
    bool is_token = text_after(text, TOKEN_START) || text_after(text, HEX_TOKEN_START);
    size_t word = is_token ? strspn(text, ALPHANUMERIC "-_.") : 0;
    if (word >= SHORTEST_TOKEN)
        return add(line, "[token]", strlen("[token]")) ? word : 0;
    /* Readers of logfmt would reject \xNN and undo \uNNNN, so they get these as plain text. */
    if (text[0] == '\\' && text[1] && strchr("xuU", text[1]))
        return add(line, (char[]){'\\', '\\', text[1]}, 3) ? 2 : 0;
    size_t length = *text == '\\' ? 2 : 1;
    return add(line, text, length) ? length : 0;
}

static void add_field(struct line *line, const char *name, const char *value, size_t size)
{
    char escaped[MESSAGE_SIZE], start[40];
    const char *rest = text_escape(escaped, size, value, strlen(value));
    bool quoted = rest[strspn(rest, ALPHANUMERIC "-_.:/")] != '\0';
    TEXT_FORMAT(start, "%s%s=%s", line->length ? " " : "", name, quoted ? "\"" : "");
    if (!*value || !add(line, start, strlen(start)))
        return;
    for (size_t used = 1; *rest && used > 0; rest += used)
        used = add_piece(line, rest);
    if (quoted)
        line->text[line->length++] = '"';
}

void log_fields(const char *level, const char *message, const char *const *fields)
{
    int saved = errno;
    char now[CLOCK_TEXT_SIZE];
    struct line line = {.length = 0};
    add_field(&line, "time", clock_format(now, clock_wall_ms()), FIELD_SIZE);
    add_field(&line, "level", level, FIELD_SIZE);
    add_field(&line, "request", current_request, FIELD_SIZE);
    add_field(&line, "msg", message, MESSAGE_SIZE);
    for (; fields && *fields; fields += 2)
        add_field(&line, fields[0], fields[1], FIELD_SIZE);
    line.text[line.length++] = '\n';
    io_write(STDERR_FILENO, line.text, line.length);
    errno = saved;
}

void log_line(const char *level, const char *format, ...)
{
    int saved = errno;
    char message[1536];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    errno = saved;
    log_fields(level, message, NULL);
}
