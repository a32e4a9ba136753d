#include "api/held_command.h"

#include "api/transfer.h"
#include "api/vercel/command_json.h"
#include "base/clock.h"
#include "base/log.h"
#include "project/activity.h"

enum {
    KEEP_ALIVE_MS = 15 * SECOND_MS,
    /* Clients give up on headers after 300 s. Until we send ours, a failure can have a status. */
    HEADER_TIMEOUT_MS = 45 * SECOND_MS,
    /* A record this small reserves no memory, so that an ordinary kill never waits for any. */
    SMALL_RECORD_COST = 128 << 10,
};

int hold_requested_session(struct request *request, struct live_session **out, struct err *e)
{
    return session_hold(request_service(request), request_project(request),
                        request_param(request, "session"), out, e);
}

void note_request_to_guest(struct request *request, const char *verb)
{
    activity_note(request_service(request), request_project(request), request_actor(request), verb,
                  request_param(request, "session"));
}

int hold_requested_command(struct request *request, struct held_command *out, struct err *e)
{
    const char *id = request_param(request, "command");
    int result = hold_requested_session(request, &out->session, e);
    if (result == 0)
        return command_view_open(session_guest(out->session), id, &out->view, e);
    if (result != -ESTALE && result != -EBUSY)
        return result;
    AUTO_FD int logs_fd = session_open_logs(request_service(request), request_project(request),
                                            request_param(request, "session"), e);
    return logs_fd < 0 ? logs_fd : command_view_open_ended(logs_fd, id, &out->view, e);
}

void held_command_release(struct held_command *command)
{
    if (command->view)
        command_view_close(TAKE(command->view));
    if (command->session)
        session_release(TAKE(command->session));
}

int reserve_for_record(struct request *request, struct command_view *view, struct err *e)
{
    size_t cost = command_facts_cost(view);
    return cost > SMALL_RECORD_COST ? reply_reserve(request, cost, e) : 0;
}

int reply_command(struct request *request, struct command_view *view, struct err *e)
{
    json_t *command;
    if (reserve_for_record(request, view, e) < 0 || command_describe(view, &command, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "command", command), e);
}

struct follower {
    struct held_command command;
    struct follow_options options;
    bool one_document; /* plain JSON, which has no way to report a late failure */
    enum { FIRST_RECORD, OUTPUT, LAST_RECORD } part;
    struct command_line line;
    int64_t last_sent_at;
};

static json_t *describe_failure(const struct err *e)
{
    if (!e->reason)
        log_error("following a command: %s", e->text);
    return json_pack("{ss s{ss ss}}", "stream", "error", "data", "code",
                     e->reason ? e->reason : "internal_error", "message",
                     e->reason ? e->text : "the command's log could not be read");
}

/* Returns 1, 0 once that was all, or -EAGAIN. */
static int add_more(struct follower *follower, struct hearsay *body, struct err *e)
{
    const struct follow_options *options = &follower->options;
    struct command_view *view = follower->command.view;
    if (follower->part == FIRST_RECORD) {
        int more = command_line_read(&follower->line, view, true, body, e);
        if (more == 0)
            follower->part = OUTPUT;
        return more < 0 ? more : 1;
    }
    if (follower->part == OUTPUT) {
        int64_t deadline = clock_steady_ms() + SECOND_MS;
        int more = options->output_lines
                       ? command_read_output(view, options->as_base64, body, deadline, e)
                       : command_await_end(view, deadline, e);
        if (more != 0 || !options->record_lines)
            return more;
        follower->part = LAST_RECORD;
    }
    return command_line_read(&follower->line, view, false, body, e);
}

static ssize_t follower_fill(void *state, struct hearsay *body)
{
    struct err e;
    struct follower *follower = state;
    int more = add_more(follower, body, &e);
    if (more == -EAGAIN && clock_steady_ms() - follower->last_sent_at < KEEP_ALIVE_MS)
        return -EAGAIN;
    follower->last_sent_at = clock_steady_ms();
    if (more == -EAGAIN)
        return hearsay_add_text(body, "\n") ? 1 : -ENOMEM;
    if (more >= 0 || follower->one_document)
        return more;
    return hearsay_add_json_line(body, describe_failure(&e)) ? 0 : -ENOMEM;
}

static void follower_close(void *state)
{
    AUTO_FREE struct follower *follower = state;
    held_command_release(&follower->command);
}

static int follow(struct request *request, struct held_command *command,
                  struct follow_options options, bool one_document, struct err *e)
{
    struct follower *follower = malloc(sizeof *follower);
    if (!follower)
        return err_no_memory(e);
    *follower =
        (struct follower){.command = {TAKE(command->session), TAKE(command->view)},
                          .options = options,
                          .one_document = one_document,
                          .part = options.record_lines && !one_document ? FIRST_RECORD : OUTPUT,
                          .last_sent_at = clock_steady_ms()};
    return reply_hearsay(request, one_document ? "application/json" : "application/x-ndjson",
                         (struct hearsay_source){follower, follower_fill, follower_close}, e);
}

int reply_following(struct request *request, struct held_command *command,
                    struct follow_options options, struct err *e)
{
    return follow(request, command, options, false, e);
}

int reply_when_ended(struct request *request, struct held_command *command, struct err *e)
{
    int64_t headers_by = clock_steady_ms() + HEADER_TIMEOUT_MS;
    int result;
    while ((result = command_await_end(command->view, clock_steady_ms() + SECOND_MS, e)) ==
           -EAGAIN) {
        if (clock_steady_ms() >= headers_by || request_is_abandoned(request))
            return follow(request, command, (struct follow_options){.record_lines = true}, true, e);
    }
    return result < 0 ? result : reply_command(request, command->view, e);
}
