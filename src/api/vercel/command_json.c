#include "api/vercel/command_json.h"

#include <signal.h>

#include "api/shared_json.h"
#include "base/log.h"
#include "base/text.h"

enum { SIGNALLED = 128, BATCH_SIZE = 32 << 10 };

static json_t *describe_ending(const struct command_status *status)
{
    static const char *const causes[] = {NULL, "timeout", "kill", "stop"};
    json_int_t duration = (json_int_t)status->duration_ms;
    if (status->state == COMMAND_TERMINATED)
        return json_pack("{si sI ss? s[]}", "exitCode", SIGNALLED + SIGKILL, "durationMs", duration,
                         "terminatedBy", causes[status->cause], "guestReported");
    if (status->state != COMMAND_EXITED)
        return json_pack("{sn s[s] so*}", "exitCode", "guestReported", "exitCode", "lost",
                         status->state == COMMAND_LOST ? json_true() : NULL);
    /* A signal that can be caught was the cause only if the guest says that it was. */
    int code = status->reported_exit_code, signal = code - SIGNALLED;
    bool killed = signal >= 1 && signal <= 64 && (status->signals >> (signal - 1) & 1);
    /* The host counts kills for memory, but only the guest knows whose process each one was. */
    const char *cause = killed ? "kill" : signal == SIGKILL && status->oom_kills ? "memory" : NULL;
    return json_pack("{si sI ss* s[ss*]}", "exitCode", code, "durationMs", duration, "terminatedBy",
                     cause, "guestReported", "exitCode", cause ? "terminatedBy" : NULL);
}

static json_t *describe_outcome(const struct command_status *status)
{
    AUTO_JSON json_t *outcome = describe_ending(status);
    if (status->truncation && json_object_set_new(outcome, "outputTruncated", json_true()) < 0)
        return NULL;
    json_set_number(outcome, "oomKills", status->oom_kills);
    return TAKE(outcome);
}

static int describe(struct command_view *view, const struct command_status *status, json_t **out,
                    struct err *e)
{
    AUTO(command_facts_free) struct command_facts facts = {0};
    if (command_get_facts(view, &facts, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *command = json_pack(
        "{ss ss sO ss ss sI}", "id", facts.id, "name", facts.program, "args", facts.args, "cwd",
        facts.cwd, "sessionId", facts.session_id, "startedAt", (json_int_t)facts.started_at);
    if (json_object_update_new(command, describe_outcome(status)) < 0)
        return err_no_memory(e);
    *out = TAKE(command);
    return 0;
}

int command_describe(struct command_view *view, json_t **out, struct err *e)
{
    struct command_status status;
    if (command_get_status(view, &status, e) < 0 || command_refuse_if_lost(&status, e) < 0)
        return err_code(e);
    return describe(view, &status, out, e);
}

int command_describe_start(struct command_view *view, json_t **out, struct err *e)
{
    return describe(view, &(struct command_status){0}, out, e);
}

bool command_add_sandbox_id(json_t *command, const char *id)
{
    return !id || json_object_set_new(command, "sandboxId", json_string(id)) == 0;
}

struct output_format command_output_format(bool as_base64)
{
    return (struct output_format){"{\"stream\":\"stdout\",\"data\":\"",
                                  "{\"stream\":\"stderr\",\"data\":\"", "\"}\n",
                                  .as_base64 = as_base64};
}

/* Appends some more of a Command object. Returns 1, or 0 once it is whole and `after` follows. */
static int add_object(struct command_view *view, const struct command_status *status,
                      const char *sandbox_id, const char *after, struct hearsay *out, struct err *e)
{
    int more = command_read_facts(view, out, e);
    if (more != 0)
        return more;
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *outcome = describe_outcome(status);
    if (!command_add_sandbox_id(outcome, sandbox_id))
        return err_no_memory(e);
    json_append(&text, outcome);
    buf_add_text(&text, after);
    if (buf_check(&text, e) < 0)
        return err_code(e);
    text.bytes[0] = ','; /* in place of the opening brace */
    return hearsay_add_text(out, text.bytes) ? 0 : err_no_memory(e);
}

int command_line_read(struct command_line *line, struct command_view *view, bool as_started,
                      struct hearsay *out, struct err *e)
{
    if (!line->has_begun) {
        line->status = (struct command_status){0};
        if (!as_started && (command_get_status(view, &line->status, e) < 0 ||
                            command_refuse_if_lost(&line->status, e) < 0))
            return err_code(e);
        if (command_begin_facts(view, e) < 0)
            return err_code(e);
        if (!hearsay_add_text(out, "{\"command\":"))
            return err_no_memory(e);
    }
    int more = add_object(view, &line->status, line->sandbox_id, "}\n", out, e);
    line->has_begun = more > 0;
    return more;
}

struct list_body {
    struct command_list *list;
    struct command_view *view; /* of the command that is being written, or NULL */
    struct command_status status;
    bool has_begun;
};

/* Begins the next command and returns 1, or ends the list and returns 0. */
static int add_separator(struct list_body *body, struct hearsay *out, struct err *e)
{
    char text[64];
    int found = command_list_next(body->list, &body->view, &body->status, e);
    if (found < 0)
        return found;
    const char *opening = body->has_begun ? "" : "{\"commands\":[";
    if (found)
        TEXT_COPY(text, body->has_begun ? "," : opening);
    else
        TEXT_FORMAT(text, "%s],\"total\":%zu}", opening, command_list_total(body->list));
    body->has_begun = true;
    return hearsay_add_text(out, text) ? found : err_no_memory(e);
}

static ssize_t fill_list(void *state, struct hearsay *out)
{
    struct err e;
    struct list_body *body = state;
    int more = 1;
    while (more > 0 && hearsay_length(out) < BATCH_SIZE) {
        if (!body->view) {
            more = add_separator(body, out, &e);
        } else if ((more = add_object(body->view, &body->status, NULL, "", out, &e)) == 0) {
            command_view_close(TAKE(body->view));
            more = 1;
        }
    }
    if (more < 0)
        log_error("listing commands: %s", e.text);
    return more;
}

static void close_list(void *state)
{
    AUTO_FREE struct list_body *body = state;
    command_view_close_drop(&body->view);
    command_list_close(body->list);
}

int command_list_body(int log_dir_fd, struct hearsay_source *out, struct err *e)
{
    AUTO_FD int dir_fd = log_dir_fd;
    AUTO_FREE struct list_body *body = calloc(1, sizeof *body);
    if (!body)
        return err_no_memory(e);
    if (command_list_open(fd_take(&dir_fd), &body->list, e) < 0)
        return err_code(e);
    *out = (struct hearsay_source){TAKE(body), fill_list, close_list};
    return 0;
}
