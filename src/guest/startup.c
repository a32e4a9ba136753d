/*
 * A session's start command and readiness check.
 *
 * The guest says how each ended. That can fail its own session's start, or end a wait that has a
 * host deadline, and its output goes only into the refusal for its own tenant.
 */
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest/commands.h"
#include "guest/guest.h"

enum { FIRST_PAUSE_MS = 20, LONGEST_PAUSE_MS = 500, LOOK_EVERY_MS = 100 };
/* With no readiness check, a start command that has not failed by then counts as started. */
enum { SETTLE_MS = 1000 };

struct startup {
    struct guest *guest;
    struct command_view *command; /* NULL if there is no start command */
    int64_t deadline;
    struct err last_check; /* how the readiness check last failed */
};

static void startup_end(struct startup *s)
{
    command_view_close_drop(&s->command);
}

/* Returns the arguments, or NULL for want of memory. */
static json_t *split_command(json_t *command, const char **program)
{
    *program = "sh";
    if (!json_is_array(command))
        return json_pack("[sO?]", "-c", command);
    *program = json_string_value(json_array_get(command, 0));
    json_t *args = json_copy(command);
    json_array_remove(args, 0);
    return args;
}

/* `what` is the host's account of the failure. */
static int refuse(const struct startup *s, const char *what, struct err *e)
{
    char output[COMMAND_TAIL_SIZE] = "";
    if (s->command)
        command_escape_tail(s->command, output);
    return err_refuse(e, -EINVAL, REFUSED_START_FAILED, "%s%s%s", what,
                      *output ? "; the start command's output ends: " : "", output);
}

/* Waits for the start command until `until`. One that has ended with 0 has left a daemon behind. */
static int watch_command(const struct startup *s, int64_t until, struct err *e)
{
    char what[96];
    struct command_status status = {0};
    int ended = s->command ? command_await_end(s->command, until, e) : 0;
    if (ended == -EAGAIN)
        return 0;
    if (ended < 0 || (s->command && command_get_status(s->command, &status, e) < 0))
        return refuse(s, "contact with it was lost while it started", e);
    if (status.state == COMMAND_TERMINATED)
        return refuse(s, "its start command was killed", e);
    TEXT_FORMAT(what, "the sandbox reports that its start command failed with status %d",
                status.reported_exit_code);
    return status.reported_exit_code ? refuse(s, what, e) : 0;
}

/* Returns 1 if the check has succeeded. */
static int check_once(struct startup *s, const char *program, const json_t *args, struct err *e)
{
    const struct task_spec task = {.kind = OPEN_PROGRAM,
                                   .flags = OPEN_PASS_OR_FAIL,
                                   .program = program,
                                   .args = args,
                                   .start_by = s->deadline,
                                   .failure_reason = REFUSED_START_FAILED};
    struct err failure;
    AUTO_STREAM struct stream *stream = NULL;
    int result = stream_open(s->guest, &task, &stream, &failure) < 0 ? err_code(&failure) : -EAGAIN;
    while (result == -EAGAIN && clock_steady_ms() < s->deadline) {
        result = stream_await_end(stream, NULL, clock_steady_ms() + LOOK_EVERY_MS, &failure);
        if (watch_command(s, 0, e) < 0)
            return err_code(e);
    }
    if (result == 0 || clock_steady_ms() >= s->deadline)
        return result == 0;
    s->last_check = failure;
    if (failure.reason == REFUSED_START_FAILED)
        return 0;
    return refuse(s, failure.text, e);
}

static int await_readiness(struct startup *s, const struct startup_spec *spec, struct err *e)
{
    const char *program;
    AUTO_JSON json_t *args = split_command(spec->ready, &program);
    if (!args)
        return err_no_memory(e);
    TEXT_COPY(s->last_check.text, "it has not ended");
    for (int pause = FIRST_PAUSE_MS; clock_steady_ms() < s->deadline;
         pause = MIN(pause * 3 / 2, LONGEST_PAUSE_MS)) {
        int is_ready = check_once(s, program, args, e);
        if (is_ready != 0)
            return is_ready < 0 ? is_ready : 0;
        clock_sleep_ms(MAX(0, MIN(pause, s->deadline - clock_steady_ms())));
    }
    char what[288];
    TEXT_FORMAT(what, "its readiness check did not succeed in %.1f s (%.200s)",
                (double)spec->timeout_ms / SECOND_MS, s->last_check.text);
    return refuse(s, what, e);
}

int guest_start_up(struct guest *guest, const struct startup_spec *spec, struct err *e)
{
    AUTO(startup_end)
    struct startup s = {.guest = guest, .deadline = spec->began_at + spec->timeout_ms};
    const char *program;
    AUTO_JSON json_t *args = split_command(spec->start, &program);
    const struct command_spec command = {.program = program, .args = args};
    struct err failure;
    if (!args)
        return err_no_memory(e);
    if (spec->start && command_start(guest, &command, &s.command, &failure) < 0) {
        /* Any other refusal could make a client repeat a create whose sandbox now exists. */
        return err_refuse(e, -EINVAL, failure.reason ? REFUSED_START_FAILED : NOT_REFUSED,
                          "its start command cannot run: %s", failure.text);
    }
    if (spec->ready)
        return await_readiness(&s, spec, e);
    return watch_command(&s, MIN(s.deadline, clock_steady_ms() + SETTLE_MS), e);
}

void guest_await_port(struct guest *guest, uint16_t port, int64_t deadline)
{
    const struct task_spec task = {
        .kind = OPEN_TUNNEL, .flags = OPEN_PASS_OR_FAIL, .port = port, .start_by = deadline};
    for (; clock_steady_ms() < deadline; clock_sleep_ms(LOOK_EVERY_MS)) {
        struct err failure;
        AUTO_STREAM struct stream *stream = NULL;
        if (stream_open(guest, &task, &stream, &failure) == 0 ||
            failure.reason != REFUSED_BAD_REQUEST)
            return;
    }
}
