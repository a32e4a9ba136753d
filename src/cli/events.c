/* `firsthand events`: what has happened to a project's sandboxes, sessions and snapshots. */
#include <signal.h>
#include <string.h>

#include "base/id.h"
#include "base/text.h"
#include "client/reconnect.h"
#include "command/interrupt.h"
#include "command/output.h"

#define POSITION_HEADER "Firsthand-Last-Event: "

struct event_reader {
    const struct call *call;
    bool has_position;
    uint64_t position;  /* the id after which the next reply is to start */
    bool has_connected; /* since the daemon was last away */
};

static void take_header(void *state, const char *line)
{
    struct event_reader *reader = state;
    reader->has_connected = true;
    if (!reader->has_position && strncasecmp(line, POSITION_HEADER, strlen(POSITION_HEADER)) == 0)
        reader->has_position = text_to_u64(line + strlen(POSITION_HEADER), &reader->position);
}

/* Lines are printed as they come, so the columns have fixed widths. */
static void format_event(struct buf *line, const json_t *event)
{
    static const struct {
        struct column column;
        int width;
    } cells[] = {
        {{.key = "id"}, 6},        {{.key = "at", .kind = CELL_TIME}, 0},
        {{.key = "type"}, 16},     {{.key = "sandbox"}, 0},
        {{.key = "sessionId"}, 0}, {{.key = "snapshotId"}, 0},
        {{.key = "reason"}, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        AUTO_BUF struct buf cell = {0};
        format_cell(&cell, &cells[i].column, event);
        if (cell.length > 0)
            buf_format(line, "%s%-*s", i ? "  " : "", cells[i].width, buf_text(&cell));
    }
}

static int take_event(void *state, const json_t *event, struct err *e)
{
    struct event_reader *reader = state;
    AUTO_BUF struct buf line = {0};
    if (json_int(event, "id") <= 0)
        return err_set(e, -EBADMSG, "the daemon sent an event without an id");
    if (call_has(reader->call, "json"))
        json_append(&line, event);
    else
        format_event(&line, event);
    if (buf_check(&line, e) < 0)
        return err_code(e);
    if (puts(buf_text(&line)) < 0 || fflush(stdout) != 0)
        return err_sys(e, "writing the output");
    reader->position = (uint64_t)json_int(event, "id");
    reader->has_position = true;
    return 0;
}

static int read_events(struct event_reader *reader, struct client *client, struct err *e)
{
    AUTO_BUF struct buf path = {0};
    buf_format(&path, "/v1/events?follow=%s", call_has(reader->call, "follow") ? "true" : "false");
    query_add(&path, "sandbox", reader->call->operands[0]);
    if (reader->has_position)
        buf_format(&path, "&after=%ju", (uintmax_t)reader->position);
    if (buf_check(&path, e) < 0)
        return err_code(e);
    struct client_request request = {.method = "GET",
                                     .path = buf_text(&path),
                                     .state = reader,
                                     .receive_header = take_header,
                                     .receive_line = take_event};
    return client_perform(client, &request, NULL, e);
}

/* Each new request starts after the last event that was printed, so none is lost or repeated. */
static int read_reconnecting(struct event_reader *reader, struct client *client, struct err *e)
{
    for (int64_t deadline = 0;; clock_sleep_ms(RECONNECT_PAUSE_MS)) {
        reader->has_connected = false;
        int result = read_events(reader, client, e);
        if (reader->has_connected)
            deadline = clock_steady_ms() + RECONNECT_TIMEOUT_MS;
        if (result == 0 ? !call_has(reader->call, "follow")
                        : !client_lost_daemon(client) || clock_steady_ms() >= deadline)
            return result;
    }
}

static int show_events(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    const char *after = call_value(call, "after"), *name = call->operands[0];
    struct event_reader reader = {call, .has_position = after != NULL};
    if (after && (!text_to_u64(after, &reader.position) || reader.position > INT64_MAX))
        return err_wrong_call(e, "--after takes an event's id, which is a whole number, not \"%s\"",
                              after);
    if (name && !name_is_valid(name))
        return err_set(e, -EINVAL, "\"%s\" cannot be the name of a sandbox", name);
    if (client_open(call, &client, e) < 0)
        return err_code(e);
    int result = read_reconnecting(&reader, client, e);
    return result == -EPIPE ? EXIT_SIGNALLED + SIGPIPE : result;
}

static const struct flag events_flags[] = {
    {"follow", .help = "wait for new events, and print each as it comes", .letter = 'f'},
    {"after", "ID", .help = "start after this event; 0 is before all that are kept"},
    {"json", .help = "print a line of JSON for each, for programs"},
    {0},
};

static const struct command events_commands[] = {
    {
        .name = "events",
        .operands = "[NAME]",
        .summary = "Show when sandboxes and snapshots were made, started, stopped and deleted",
        .details =
            "It prints those that are kept, oldest first, and with a NAME only that sandbox's.\n"
            "With --follow it starts from now, unless --after says otherwise. If the daemon\n"
            "goes away, it waits a minute for the next, and loses and repeats no event.",
        .flags = {events_flags, tenant_flags},
        .max_operands = 1,
        .run = show_events,
    },
    {0},
};
REGISTER_COMMANDS(events_commands);
