#include "api/e2b/process.h"

#include <signal.h>

#include "api/e2b/replies.h"
#include "api/e2b/rpc.h"
#include "base/clock.h"

#define DATA(stream) "{\"event\":{\"data\":{\"" stream "\":\""

enum { SIGNALLED = 128 };

void e2b_process_release(struct e2b_process *process)
{
    if (process->view)
        command_view_close(TAKE(process->view));
    if (process->session)
        session_release(TAKE(process->session));
}

static int refuse_unknown(const struct e2b_process *process, struct err *e)
{
    return err_not_found(e, "process with pid %u not found", process->pid);
}

int e2b_process_find(struct request *request, const json_t *selector, struct e2b_process *out,
                     struct err *e)
{
    static const struct field fields[] = {{"pid", FIELD_INTEGER, 0, UINT32_MAX, .required = false},
                                          {0}};
    if (json_object_get(selector, "tag"))
        return err_unsupported(e, "Firsthand finds a process by its `pid`, and not by a `tag`");
    if (fields_check(selector, fields, "process", e) < 0 ||
        e2b_target_hold(request, &out->session, e) < 0)
        return err_code(e);
    out->pid = (uint32_t)json_int(selector, "pid");
    int result = out->pid > FIRST_PID
                     ? command_view_open_numbered(session_guest(out->session), out->pid - FIRST_PID,
                                                  &out->view, e)
                     : -ENOENT;
    return result == -ENOENT ? refuse_unknown(out, e) : result;
}

int e2b_process_find_running(struct request *request, const json_t *selector,
                             struct e2b_process *out, struct err *e)
{
    if (e2b_process_find(request, selector, out, e) < 0)
        return err_code(e);
    return command_stream(out->view) ? 0 : refuse_unknown(out, e);
}

static json_t *signalled_json(const char *how, bool is_claim)
{
    return json_pack("{si sb ss ss s[s*]}", "exitCode", -1, "exited", false, "status", how, "error",
                     how, "guestReported", is_claim ? "exitCode" : NULL);
}

/* A signal that can be caught was the cause only if the guest says that it was. */
static json_t *end_json(const struct command_status *status)
{
    int code = status->reported_exit_code;
    if (status->state == COMMAND_TERMINATED)
        return signalled_json("signal: killed", false);
    if (code == SIGNALLED + SIGTERM && (status->signals >> (SIGTERM - 1) & 1))
        return signalled_json("signal: terminated", true);
    AUTO_JSON json_t *text = json_sprintf("exit status %d", code);
    return json_pack("{si sb sO sO* s[s]}", "exitCode", code, "exited", true, "status", text,
                     "error", code ? text : NULL, "guestReported", "exitCode");
}

static int add_end(struct command_view *view, struct hearsay *body, struct err *e)
{
    struct command_status status;
    if (command_get_status(view, &status, e) < 0)
        return err_code(e);
    if (status.cause == CAUSE_STOP)
        return err_refuse(e, -ESTALE, REFUSED_SESSION_STOPPED, "the sandbox was killed or paused");
    if (status.cause == CAUSE_TIMEOUT)
        return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT,
                          "the command's time was up, and it was killed");
    return rpc_add_message(body, json_pack("{s{so}}", "event", "end", end_json(&status)), e);
}

static int add_events(void *state, struct hearsay *body, struct err *e)
{
    static const struct output_format on_pipes = {DATA("stdout"), DATA("stderr"), "\"}}}", true,
                                                  true},
                                      on_terminal = {DATA("pty"), DATA("pty"), "\"}}}", true, true};
    const struct e2b_process *process = state;
    const struct stream *stream = command_stream(process->view);
    int more = command_read_lines(process->view,
                                  stream && stream_is_terminal(stream) ? on_terminal : on_pipes,
                                  body, clock_steady_ms() + SECOND_MS, e);
    return more == 0 ? add_end(process->view, body, e) : more;
}

static void close_events(void *state)
{
    e2b_process_release(state);
    free(state);
}

int e2b_process_reply_events(struct request *request, struct e2b_process *process,
                             int64_t timeout_ms, struct err *e)
{
    struct e2b_process *taken = malloc(sizeof *taken);
    if (!taken)
        return err_no_memory(e);
    *taken = (struct e2b_process){TAKE(process->session), TAKE(process->view), process->pid};
    const struct rpc_stream events = {
        taken,
        add_events,
        close_events,
        json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)taken->pid),
        json_pack("{s{s{}}}", "event", "keepalive"),
        timeout_ms};
    return rpc_reply_stream(request, events, e);
}
