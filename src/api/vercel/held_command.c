#include "api/vercel/held_command.h"

#include "api/vercel/command_json.h"
#include "api/vercel/follow.h"
#include "api/vercel/sdk1.h"
#include "base/clock.h"
#include "project/activity.h"

enum {
    /* Clients give up on headers after 300 s. Until we send ours, a failure can have a status. */
    HEADER_TIMEOUT_MS = 45 * SECOND_MS,
    /* A object this small reserves no memory, so that an ordinary kill never waits for any. */
    SMALL_OBJECT_COST = 128 << 10,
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

int reserve_for_object(struct request *request, struct command_view *view, struct err *e)
{
    size_t cost = command_facts_cost(view);
    return cost > SMALL_OBJECT_COST ? reply_reserve(request, cost, e) : 0;
}

int reply_command_object(struct request *request, json_t *command, struct err *e)
{
    AUTO_JSON json_t *object = command;
    if (!command_add_sandbox_id(object, command_sandbox_id(request)))
        return err_no_memory(e);
    return reply_json(request, json_pack("{sO}", "command", object), e);
}

int reply_command(struct request *request, struct command_view *view, struct err *e)
{
    json_t *command;
    if (reserve_for_object(request, view, e) < 0 || command_describe(view, &command, e) < 0)
        return err_code(e);
    return reply_command_object(request, command, e);
}

struct followed_command {
    struct request *request;
    struct held_command command;
    struct follow_options options;

    enum { FIRST_OBJECT, OUTPUT, LAST_OBJECT } part;
    struct command_line line;
};

/* Returns 1, 0 once that was all, or -EAGAIN. */
static int add_more(void *state, struct hearsay *body, struct err *e)
{
    struct followed_command *follower = state;
    const struct follow_options *options = &follower->options;
    struct command_view *view = follower->command.view;
    if (follower->part == FIRST_OBJECT) {
        int more = command_line_read(&follower->line, view, true, body, e);
        if (more == 0)
            follower->part = OUTPUT;
        return more < 0 ? more : 1;
    }
    if (follower->part == OUTPUT) {
        /* By now the client has the command's id, with which it can follow again. */
        request_allow_cutting(follower->request);
        int64_t deadline = clock_steady_ms() + SECOND_MS;
        int more = options->output_lines
                       ? command_read_lines(view, command_output_format(options->as_base64), body,
                                            deadline, e)
                       : command_await_end(view, deadline, e);
        if (more != 0 || !options->object_lines)
            return more;
        follower->part = LAST_OBJECT;
    }
    return command_line_read(&follower->line, view, false, body, e);
}

static void follower_close(void *state)
{
    AUTO_FREE struct followed_command *follower = state;
    held_command_release(&follower->command);
}

static int follow(struct request *request, struct held_command *command,
                  struct follow_options options, bool one_document, struct err *e)
{
    struct followed_command *follower = malloc(sizeof *follower);
    if (!follower)
        return err_no_memory(e);
    *follower = (struct followed_command){
        .request = request,
        .command = {TAKE(command->session), TAKE(command->view)},
        .options = options,
        .line.sandbox_id = command_sandbox_id(request),
        .part = options.object_lines && !one_document ? FIRST_OBJECT : OUTPUT};
    const char *failure_text = one_document ? NULL : "the command's log could not be read";
    return reply_followed(request,
                          (struct followed){follower, add_more, follower_close, failure_text}, e);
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
    request_allow_cutting(request);
    while ((result = command_await_end(command->view, clock_steady_ms() + SECOND_MS, e)) ==
           -EAGAIN) {
        if (clock_steady_ms() >= headers_by || request_is_abandoned(request))
            return follow(request, command, (struct follow_options){.object_lines = true}, true, e);
    }
    return result < 0 ? result : reply_command(request, command->view, e);
}
