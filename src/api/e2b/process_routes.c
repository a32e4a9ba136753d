/* envd's process.Process: starting, following, listing, feeding and signalling commands. */
#include <limits.h>
#include <signal.h>

#include "api/e2b/e2b.h"
#include "api/e2b/process.h"
#include "api/e2b/process_input.h"
#include "api/e2b/replies.h"
#include "api/e2b/rpc.h"
#include "base/clock.h"
#include "base/text.h"
#include "guest/file_task.h"

#define SERVICE "/process.Process/"
#define SELECTOR                                                                                   \
    {                                                                                              \
        "process", FIELD_OBJECT, .required = true                                                  \
    }

enum { MAX_ARGS = 65536, MAX_LISTED_COST = 8 << 20 };

static int read_size(const json_t *terminal, uint16_t *columns, uint16_t *rows, struct err *e)
{
    static const struct field fields[] = {{"size", FIELD_OBJECT, .nullable = true}, {0}};
    static const struct field size_fields[] = {{"cols", FIELD_INTEGER, .max = UINT16_MAX},
                                               {"rows", FIELD_INTEGER, .max = UINT16_MAX},
                                               {0}};
    const json_t *size = json_object_get(terminal, "size");
    if (fields_check(terminal, fields, "pty", e) < 0 ||
        (json_is_object(size) && fields_check(size, size_fields, "pty.size", e) < 0))
        return err_code(e);
    *columns = json_int(size, "cols") ? (uint16_t)json_int(size, "cols") : 80;
    *rows = json_int(size, "rows") ? (uint16_t)json_int(size, "rows") : 24;
    return 0;
}

static int read_spec(const json_t *message, struct command_spec *out, struct err *e)
{
    static const struct field fields[] = {
        {"cmd", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
        {"args", FIELD_TEXT_LIST, 0, MAX_ARGS, .nullable = true},
        {"envs", FIELD_TEXT_MAP, 0, ENV_MAX_VARIABLES, .nullable = true},
        {"cwd", FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true},
        {0}};
    const json_t *config = json_object_get(message, "process"),
                 *terminal = json_object_get(message, "pty");
    const json_t *args = json_object_get(config, "args");
    if (json_string_length(json_object_get(message, "tag")))
        return err_unsupported(e, "Firsthand keeps no `tag` for a process; use its `pid`");
    *out = (struct command_spec){.program = json_text(config, "cmd"),
                                 .args = json_is_array(args) ? args : NULL,
                                 .env = json_object_get(config, "envs"),
                                 .cwd = json_text(config, "cwd"),
                                 .attach_stdin = !json_is_false(json_object_get(message, "stdin"))};
    if (fields_check(config, fields, "process", e) < 0 || guest_check_env(out->env, e) < 0)
        return err_code(e);
    return json_is_object(terminal) ? read_size(terminal, &out->columns, &out->rows, e) : 0;
}

static int start(struct request *request, struct err *e)
{
    static const struct field fields[] = {SELECTOR,
                                          {"pty", FIELD_OBJECT, .nullable = true},
                                          {"stdin", FIELD_FLAG, .nullable = true},
                                          {"tag", FIELD_TEXT, 0, INT64_MAX, .nullable = true},
                                          {0}};
    AUTO_JSON json_t *message = NULL;
    AUTO_PROCESS struct e2b_process process = {0};
    struct command_spec spec;
    char user[RPC_USER_SIZE], cwd[PATH_MAX];
    if (rpc_read_message(request, fields, &message, e) < 0 || read_spec(message, &spec, e) < 0 ||
        rpc_user(request, user, e) < 0 || rpc_timeout(request, &spec.timeout_ms, e) < 0 ||
        e2b_target_hold(request, &process.session, e) < 0)
        return err_code(e);
    struct guest *guest = session_guest(process.session);
    if (file_path_for_guest(guest, spec.cwd ? spec.cwd : "", cwd, e) < 0)
        return err_code(e);
    spec.user = user;
    spec.cwd = cwd;
    e2b_target_note(request, "command.start");
    if (command_start(guest, &spec, &process.view, e) < 0)
        return err_code(e);
    process.pid = FIRST_PID + command_number(process.view);
    return e2b_process_reply_events(request, &process, 0, e);
}

static int follow(struct request *request, struct err *e)
{
    static const struct field fields[] = {SELECTOR, {0}};
    AUTO_JSON json_t *message = NULL;
    AUTO_PROCESS struct e2b_process process = {0};
    int64_t timeout_ms;
    if (rpc_read_message(request, fields, &message, e) < 0 ||
        rpc_timeout(request, &timeout_ms, e) < 0 ||
        e2b_process_find(request, json_object_get(message, "process"), &process, e) < 0 ||
        command_skip_output(process.view, e) < 0)
        return err_code(e);
    return e2b_process_reply_events(request, &process, timeout_ms, e);
}

/*
 * Variables may be secrets, so the host keeps none. Once `room` is spent, arguments are left out.
 */
static int add_listed(struct guest *guest, uint32_t number, size_t *room, json_t *list,
                      struct err *e)
{
    AUTO_COMMAND_VIEW struct command_view *view = NULL;
    AUTO(command_facts_free) struct command_facts facts = {0};
    if (command_view_open_numbered(guest, number, &view, e) < 0)
        return e->reason ? 0 : err_code(e);
    size_t cost = command_facts_cost(view);
    bool fits = cost <= *room;
    *room -= fits ? cost : 0;
    if (fits && command_get_facts(view, &facts, e) < 0)
        return err_code(e);
    json_t *item = json_pack("{sI s{ss* sO* ss*}}", "pid", (json_int_t)FIRST_PID + number, "config",
                             "cmd", facts.program, "args", facts.args, "cwd", facts.cwd);
    return json_array_append_new(list, item) < 0 ? err_no_memory(e) : 0;
}

static int list(struct request *request, struct err *e)
{
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    AUTO_JSON json_t *processes = json_array();
    uint32_t numbers[WIRE_MAX_STREAMS];
    size_t room = MAX_LISTED_COST;
    if (reply_reserve(request, room, e) < 0 || e2b_target_hold(request, &session, e) < 0)
        return err_code(e);
    size_t count = commands_running(session_guest(session), numbers);
    for (size_t i = 0; i < count; i++) {
        if (add_listed(session_guest(session), numbers[i], &room, processes, e) < 0)
            return err_code(e);
    }
    return reply_json(request, json_pack("{sO}", "processes", processes), e);
}

/* For a unary call on a process that runs. */
static int find_selected(struct request *request, const struct field *fields,
                         struct e2b_process *out, struct err *e)
{
    const json_t *body = request_body(request);
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    return e2b_process_find_running(request, json_object_get(body, "process"), out, e);
}

static int send_signal(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        SELECTOR, {"signal", FIELD_TEXT, 1, 32, .required = true}, {0}};
    AUTO_PROCESS struct e2b_process process = {0};
    const char *name = json_text(request_body(request), "signal");
    int number = text_equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                 : text_equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                      : 0;
    if (find_selected(request, fields, &process, e) < 0)
        return err_code(e);
    if (!number)
        return err_bad_request(e, "`signal` must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    e2b_target_note(request, "command.kill");
    stream_signal(command_stream(process.view), number);
    /* The host ends a killed command within seconds whatever the guest does, so this is short. */
    if (number == SIGKILL)
        command_await_end(process.view, clock_steady_ms() + 5 * SECOND_MS, e);
    return reply_json(request, json_object(), e);
}

static int send_input(struct request *request, struct err *e)
{
    static const struct field fields[] = {SELECTOR, {"input", FIELD_OBJECT, .required = true}, {0}};
    AUTO_PROCESS struct e2b_process process = {0};
    if (find_selected(request, fields, &process, e) < 0 ||
        e2b_process_feed(&process, json_object_get(request_body(request), "input"), e) < 0)
        return err_code(e);
    return reply_json(request, json_object(), e);
}

static int close_input(struct request *request, struct err *e)
{
    static const struct field fields[] = {SELECTOR, {0}};
    AUTO_PROCESS struct e2b_process process = {0};
    if (find_selected(request, fields, &process, e) < 0)
        return err_code(e);
    if (stream_is_terminal(command_stream(process.view)))
        return err_precondition(e, "a terminal's input cannot be closed; send it Ctrl-D");
    stream_end_input(command_stream(process.view));
    return reply_json(request, json_object(), e);
}

static int resize(struct request *request, struct err *e)
{
    static const struct field fields[] = {SELECTOR, {"pty", FIELD_OBJECT, .required = true}, {0}};
    AUTO_PROCESS struct e2b_process process = {0};
    uint16_t columns, rows;
    if (find_selected(request, fields, &process, e) < 0 ||
        read_size(json_object_get(request_body(request), "pty"), &columns, &rows, e) < 0)
        return err_code(e);
    if (!stream_is_terminal(command_stream(process.view)))
        return err_precondition(e, "the process has no terminal");
    stream_resize(command_stream(process.view), columns, rows);
    return reply_json(request, json_object(), e);
}

const struct route e2b_process_routes[] = {
    {"POST", SERVICE "Start", start, ACCESS_HOLDER, .runs_on = e2b_target_host,
     .keeps_raw_body = true},
    {"POST", SERVICE "Connect", follow, ACCESS_HOLDER, .runs_on = e2b_target_host,
     .keeps_raw_body = true},
    {"POST", SERVICE "List", list, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", SERVICE "SendSignal", send_signal, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", SERVICE "SendInput", send_input, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", SERVICE "CloseStdin", close_input, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", SERVICE "Update", resize, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", SERVICE "StreamInput", e2b_stream_input, ACCESS_HOLDER, .runs_on = e2b_target_host,
     .streams_body = true},
    {0},
};
