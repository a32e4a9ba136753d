#include "api/held_command.h"

#include "api/exchange.h"
#include "base/clock.h"
#include "base/log.h"
#include "guest/session.h"
#include "sandbox/activity.h"

enum {
    KEEP_ALIVE_MS = 15 * SECOND_MS,
    /* Clients give up on headers after 300 s. Until we send ours, a failure can have a status. */
    HEADER_PATIENCE_MS = 45 * SECOND_MS,
};

int hold_requested_session(struct request *request, struct live_session **out, struct err *e)
{
    return session_hold(request_service(request), request_project(request),
                        request_param(request, "session"), out, e);
}

void note_request_to_guest(struct request *request, const char *verb)
{
    activity_note(request_service(request), request_project(request), request->actor, verb,
                  request_param(request, "session"));
}

int hold_requested_command(struct request *request, struct held_command *out, struct err *e)
{
    const char *id = request_param(request, "command");
    int result = hold_requested_session(request, &out->session, e);
    if (result == 0) {
        struct guest *guest = session_guest(out->session);
        return command_view_open(guest, guest_claims(guest)->dir_fd, id, &out->view, e);
    }
    if (result != -ESTALE && result != -EBUSY)
        return result;
    AUTO_FD int claims_fd = session_open_claims(request_service(request), request_project(request),
                                                request_param(request, "session"), e);
    return claims_fd < 0 ? claims_fd : command_view_open(NULL, claims_fd, id, &out->view, e);
}

void held_command_release(struct held_command *command)
{
    if (command->view)
        command_view_close(TAKE(command->view));
    if (command->session)
        session_release(TAKE(command->session));
}

int reply_command(struct request *request, struct command_view *view, struct err *e)
{
    json_t *command;
    if (command_describe(view, &command, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "command", command), e);
}

struct follower {
    struct held_command command;
    struct follow_options options;
    bool one_document; /* plain JSON, which has no way to report a late failure */
    struct output_encoder encoder;
    struct buf lines;
    size_t sent;
    int64_t last_sent_at;
    bool ended;
};

static void add_line(struct follower *follower, json_t *line)
{
    json_append(&follower->lines, line);
    buf_add_u8(&follower->lines, '\n');
    json_decref(line);
}

static void add_error_line(struct follower *follower, const struct err *e)
{
    if (!e->reason)
        log_error("following a command: %s", e->text);
    add_line(follower, json_pack("{ss s{ss ss}}", "stream", "error", "data", "code",
                                 e->reason ? e->reason : "internal_error", "message",
                                 e->reason ? e->text : "the command's log could not be read"));
}

static int add_more(struct follower *follower, struct err *e)
{
    struct command_view *view = follower->command.view;
    int64_t deadline = clock_steady_ms() + SECOND_MS;
    int more = follower->options.output_lines
                   ? command_read_output(view, &follower->encoder, &follower->lines, deadline, e)
                   : command_await_end(view, deadline, e);
    if (more != 0)
        return more;
    follower->ended = true;
    if (!follower->options.record_lines)
        return 0;
    json_t *command;
    if (command_describe(view, &command, e) < 0)
        return err_code(e);
    add_line(follower, json_pack("{so}", "command", command));
    return 0;
}

static int refill(struct follower *follower)
{
    struct err e;
    buf_truncate(&follower->lines, 0);
    follower->sent = 0;
    int result = add_more(follower, &e);
    if (result == -EAGAIN) {
        if (clock_steady_ms() - follower->last_sent_at < KEEP_ALIVE_MS)
            return -EAGAIN;
        buf_add_u8(&follower->lines, '\n');
    } else if (result < 0) {
        if (follower->one_document)
            return result;
        follower->ended = true;
        add_error_line(follower, &e);
    }
    follower->last_sent_at = clock_steady_ms();
    return buf_check(&follower->lines, &e);
}

static ssize_t follower_read(void *state, void *out, size_t size)
{
    struct follower *follower = state;
    int result = follower->sent < follower->lines.length || follower->ended ? 0 : refill(follower);
    if (result < 0)
        return result;
    size_t left = follower->lines.length - follower->sent, count = left < size ? left : size;
    memcpy(out, buf_text(&follower->lines) + follower->sent, count);
    follower->sent += count;
    return (ssize_t)count;
}

static void follower_close(void *state)
{
    struct follower *follower = state;
    held_command_release(&follower->command);
    buf_free(&follower->lines);
    free(follower);
}

static int follow(struct request *request, struct held_command *command,
                  struct follow_options options, bool one_document, struct err *e)
{
    json_t *start = NULL;
    if (options.record_lines && !one_document &&
        command_describe_start(command->view, &start, e) < 0)
        return err_code(e);
    struct follower *follower = malloc(sizeof *follower);
    if (!follower) {
        json_decref(start);
        return err_no_memory(e);
    }
    *follower = (struct follower){.command = {TAKE(command->session), TAKE(command->view)},
                                  .options = options,
                                  .one_document = one_document,
                                  .encoder.as_base64 = options.as_base64,
                                  .last_sent_at = clock_steady_ms()};
    if (start)
        add_line(follower, json_pack("{so}", "command", start));
    return reply_stream(request, one_document ? "application/json" : "application/x-ndjson",
                        (struct body_source){follower, follower_read, follower_close}, e);
}

int reply_following(struct request *request, struct held_command *command,
                    struct follow_options options, struct err *e)
{
    return follow(request, command, options, false, e);
}

int reply_when_ended(struct request *request, struct held_command *command, struct err *e)
{
    int64_t headers_by = clock_steady_ms() + HEADER_PATIENCE_MS;
    int result;
    while ((result = command_await_end(command->view, clock_steady_ms() + SECOND_MS, e)) ==
           -EAGAIN) {
        if (clock_steady_ms() >= headers_by || request_is_abandoned(request))
            return follow(request, command, (struct follow_options){.record_lines = true}, true, e);
    }
    return result < 0 ? result : reply_command(request, command->view, e);
}
