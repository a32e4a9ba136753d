/* Commands: starting, watching, feeding and signalling them. */
#include <limits.h>

#include "api/transfer.h"
#include "api/vercel/command_json.h"
#include "api/vercel/held_command.h"
#include "api/vercel/sdk1.h"
#include "api/vercel/vercel.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"

#define COMMAND_PATH SESSION_PATH "/cmd/{command}"

enum { MAX_ARGS = 65536, MAX_VARIABLES = 4096, LAST_SIGNAL = 64 };
enum { STDIN_TIMEOUT_MS = 30 * SECOND_MS };

static const struct field start_fields[] = {
    {"command", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
    {"args", FIELD_TEXT_LIST, 0, MAX_ARGS, .nullable = true},
    {"env", FIELD_TEXT_MAP, 0, MAX_VARIABLES, .nullable = true},
    {"cwd", FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true},
    {"timeout", FIELD_INTEGER, 0, 365 * DAY_MS, .nullable = true},
    {.name = "sudo", .type = FIELD_FLAG},
    {.name = "wait", .type = FIELD_FLAG},
    {.name = "logs", .type = FIELD_FLAG},
    {.name = "attachStdin", .type = FIELD_FLAG},
    {"outputEncoding", FIELD_TEXT, 1, 16, .required = false},
    {0},
};

static int read_encoding(const char *name, struct follow_options *options, struct err *e)
{
    options->as_base64 = text_equal(name, "base64");
    if (name && !options->as_base64 && !text_equal(name, "utf8"))
        return err_bad_request(e, "`outputEncoding` must be \"utf8\" or \"base64\"");
    return 0;
}

/* Clients send `wait` and `logs` either in the query or in the body. */
static int read_start_options(struct request *request, struct follow_options *options,
                              struct err *e)
{
    const json_t *body = request_body(request);
    if (request_query_flag(request, "wait", &options->object_lines, e) < 0 ||
        request_query_flag(request, "logs", &options->output_lines, e) < 0)
        return err_code(e);
    options->object_lines |= json_flag(body, "wait");
    options->output_lines |= json_flag(body, "logs");
    if (options->output_lines && !options->object_lines)
        return err_bad_request(e, "`logs` needs `wait`");
    return read_encoding(json_text(body, "outputEncoding"), options, e);
}

static int check_variable_names(json_t *env, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (!*name || strchr(name, '='))
            return err_bad_request(e, "a name in `env` is empty or holds '='");
    }
    return 0;
}

static int start_command(struct request *request, struct err *e)
{
    const json_t *body = request_body(request);
    struct follow_options options = {0};
    AUTO_HELD_COMMAND struct held_command command = {0};
    if (hold_requested_session(request, &command.session, e) < 0 ||
        fields_check(body, start_fields, NULL, e) < 0 ||
        check_variable_names(json_object_get(body, "env"), e) < 0 ||
        read_start_options(request, &options, e) < 0)
        return err_code(e);
    const json_t *args = json_object_get(body, "args");
    struct command_spec spec = {.program = json_text(body, "command"),
                                .args = json_is_array(args) ? args : NULL,
                                .env = json_object_get(body, "env"),
                                .cwd = json_text(body, "cwd"),
                                .sudo = json_flag(body, "sudo"),
                                .attach_stdin = json_flag(body, "attachStdin"),
                                .timeout_ms = json_int(body, "timeout")};
    note_request_to_guest(request, "command.start");
    if (command_start(session_guest(command.session), &spec, &command.view, e) < 0)
        return err_code(e);
    if (options.object_lines)
        return reply_following(request, &command, options, e);
    json_t *started;
    if (command_describe_start(command.view, &started, e) < 0)
        return err_code(e);
    return reply_command_object(request, started, e);
}

static int list_commands(struct request *request, struct err *e)
{
    struct hearsay_source body;
    int logs_fd = session_open_logs(request_service(request), request_project(request),
                                    request_param(request, "session"), e);
    if (logs_fd < 0 || command_list_body(logs_fd, &body, e) < 0)
        return err_code(e);
    return reply_hearsay(request, "application/json", body, e);
}

static int get_command(struct request *request, struct err *e)
{
    bool wait = false;
    AUTO_HELD_COMMAND struct held_command command = {0};
    if (hold_requested_command(request, &command, e) < 0 ||
        request_query_flag(request, "wait", &wait, e) < 0)
        return err_code(e);
    return wait ? reply_when_ended(request, &command, e) : reply_command(request, command.view, e);
}

static int get_logs(struct request *request, struct err *e)
{
    struct follow_options options = {.output_lines = true};
    AUTO_HELD_COMMAND struct held_command command = {0};
    bool follows;
    if (hold_requested_command(request, &command, e) < 0 ||
        read_encoding(request_query(request, "outputEncoding"), &options, e) < 0 ||
        request_query_flag(request, "follow", &follows, e) < 0 ||
        (request_query(request, "follow") && !follows &&
         command_stop_at_present(command.view, e) < 0))
        return err_code(e);
    return reply_following(request, &command, options, e);
}

/* A command that has ended is left as it is, so that a client may safely repeat this. */
static int kill_command(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"signal", FIELD_INTEGER, 1, LAST_SIGNAL, .required = true}, {0}};
    AUTO_HELD_COMMAND struct held_command command = {0};
    if (hold_requested_command(request, &command, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0)
        return err_code(e);
    struct stream *stream = command_stream(command.view);
    note_request_to_guest(request, "command.kill");
    if (stream)
        stream_signal(stream, (int)json_int(request_body(request), "signal"));
    return reply_command(request, command.view, e);
}

/* Returns -EAGAIN once the command has taken nothing for `timeout`. */
static int feed(struct stream *stream, const json_t *body, struct err *e)
{
    AUTO_BUF struct buf data = {0};
    const char *text = json_text(body, "data");
    if (text && !base64_decode(&data, BASE64_STANDARD, text, strlen(text)))
        return err_bad_request(e, "`data` must be base64");
    if (buf_check(&data, e) < 0)
        return err_code(e);
    uint64_t written = stream_bytes_written(stream);
    uint64_t offset =
        json_object_get(body, "offset") ? (uint64_t)json_int(body, "offset") : written;
    int64_t timeout = json_int(body, "timeout") ? json_int(body, "timeout") : STDIN_TIMEOUT_MS;
    if (offset > written)
        return err_bad_request(e, "`offset` lies past the %ju bytes that were written so far",
                               (uintmax_t)written);
    int result = stream_write(stream, offset, data.bytes, data.length, timeout, e);
    if (result < 0)
        return result;
    if (json_flag(body, "close"))
        stream_end_input(stream);
    return 0;
}

static int write_stdin(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"data", FIELD_TEXT, 0, REQUEST_JSON_LIMIT, .required = false},
        {"offset", FIELD_INTEGER, 0, INT64_MAX, .required = false},
        {"timeout", FIELD_INTEGER, 1, STDIN_TIMEOUT_MS, .required = false},
        {.name = "close", .type = FIELD_FLAG},
        {0},
    };
    AUTO_HELD_COMMAND struct held_command command = {0};
    if (hold_requested_command(request, &command, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0)
        return err_code(e);
    struct stream *stream = command_stream(command.view);
    if (!stream || !stream_takes_input(stream))
        return err_refuse(e, -EINVAL, REFUSED_COMMAND_STDIN_UNAVAILABLE, "the command %s",
                          stream ? "was not started with `attachStdin`" : "has ended");

    json_t *object;
    if (reserve_for_object(request, command.view, e) < 0)
        return err_code(e);
    if (json_object_get(request_body(request), "offset"))
        request_allow_cutting(request);
    int result = feed(stream, request_body(request), e);
    json_int_t written = (json_int_t)stream_bytes_written(stream);
    if (result == -EAGAIN)
        return reply_json_status(
            request, 504,
            json_pack("{s{ss ss sI}}", "error", "code", "command_stdin_timeout", "message",
                      "the command is not reading its input", "bytesWritten", written),
            e);
    if (result < 0 || command_describe(command.view, &object, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so sI}", "command", object, "bytesWritten", written), e);
}

const struct route vercel_command_routes[] = {
    {"POST", SESSION_PATH "/cmd", start_command, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", SESSION_PATH "/cmd", list_commands, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", COMMAND_PATH, get_command, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", COMMAND_PATH "/logs", get_logs, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", COMMAND_PATH "/kill", kill_command, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", COMMAND_PATH "/stdin", write_stdin, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},

    {"POST", SDK1_SESSION_PATH "/cmd", start_command, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", SDK1_SESSION_PATH "/cmd/{command}", get_command, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", SDK1_SESSION_PATH "/cmd/{command}/logs", get_logs, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/{command}/kill", kill_command, ACCESS_WRITE,
     .runs_on = session_host, .scoped = session_in_scope},
    {0},
};
