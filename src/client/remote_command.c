#include "client/remote_command.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "client/command_ending.h"
#include "client/input_pump.h"
#include "client/reconnect.h"
#include "client/run_outputs.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/interrupt.h"
#include "command/output.h"

#define MAY_HAVE_STARTED "the command may or may not have started"

struct remote_command {
    /* A second connection, since the first carries the stream. A clean run and a replay have none.
     */
    struct client *control;
    const char *session_id;
    char path[API_PATH_SIZE]; /* the command's API path, once it has started */
    json_t *record, *receipt;
    struct input_pump *input;
    bool wants_input, collects;
    struct buf collected[2];
    const struct command_watcher *watcher; /* takes the output and the place of signals, or NULL */
    /* For each output stream, the bytes passed on so far, and those that a replay has to skip. */
    uint64_t delivered[2], to_skip[2];
    int signals_passed;
    struct run_outputs outputs; /* of a clean run */
    bool so_far;                /* only the output up to now is wanted */
};

int remote_command_read(const struct call *call, json_t **request, struct err *e)
{
    if (!call->program[0])
        return err_wrong_call(e, "the command is missing: firsthand %s %s", call->command->name,
                              call->command->operands);
    AUTO_JSON json_t *body = json_pack("{s:[],s:b}", "args", "sudo", call_has(call, "sudo"));
    for (char **word = call->program; *word; word++) {
        json_t *text;
        if (argument_to_json(*word, "a word of the command", &text, e) < 0)
            return err_code(e);
        if ((word == call->program
                 ? json_object_set_new(body, "command", text)
                 : json_array_append_new(json_object_get(body, "args"), text)) < 0)
            return err_no_memory(e);
    }
    if (settings_read_text(call, "workdir", body, "cwd", e) < 0)
        return err_code(e);
    *request = TAKE(body);
    return 0;
}

static void remote_free(struct remote_command *remote)
{
    input_pump_stop(remote->input);
    run_outputs_close(&remote->outputs);
    client_close_drop(&remote->control);
    json_decref(remote->record);
    json_decref(remote->receipt);
    for (size_t i = 0; i < COUNT_OF(remote->collected); i++)
        buf_free(&remote->collected[i]);
}

/*
 * Returns false if the daemon is away. Any other failure is ignored: the command may just have
 * ended, and the stream will say so.
 */
static bool send_signal(const struct remote_command *remote, int number)
{
    char path[API_PATH_SIZE];
    struct err ignored;
    AUTO_JSON json_t *body = json_pack("{s:i}", "signal", number);
    TEXT_FORMAT(path, "%s/kill", remote->path);
    return !remote->control ||
           client_call(remote->control, "POST", path, body, NULL, &ignored) == 0 ||
           !client_lost_daemon(remote->control);
}

static int ask_watcher(const struct remote_command *remote, struct err *e)
{
    int result = remote->watcher->tick(remote->watcher->state, e);
    /* A command cannot be killed until its record is here, and a hang-up would leave it running. */
    if (result == 0 || (result == -ECANCELED && !remote->record))
        return 0;
    if (remote->record)
        send_signal(remote, SIGKILL);
    return result;
}

static int on_tick(void *state, struct err *e)
{
    struct remote_command *remote = state;
    if (remote->watcher)
        return ask_watcher(remote, e);
    if (!remote->control) /* a clean run ends when its client hangs up */
        return interrupt_status() ? err_set(e, -EINTR, "interrupted") : 0;
    while (
        remote->record && remote->signals_passed < interrupt_count() &&
        send_signal(remote, remote->signals_passed ? SIGKILL : interrupt_status() - EXIT_SIGNALLED))
        remote->signals_passed++;
    if (input_pump_check(remote->input, e) == 0)
        return 0;
    send_signal(remote, SIGKILL); /* the command must not take partial input for the whole */
    return err_code(e);
}

static int take_record(struct remote_command *remote, json_t *record, struct err *e)
{
    bool is_first = !remote->record;
    json_decref(remote->record);
    remote->record = json_incref(record);
    if (!is_first || !remote->control)
        return 0;
    api_path(remote->path, "/v2/sandboxes/sessions/%s/cmd/%s", remote->session_id,
             json_text(record, "id"));
    return remote->wants_input ? input_pump_start(remote->control, remote->path, &remote->input, e)
                               : 0;
}

static int deliver(struct remote_command *remote, bool is_stderr, const char *bytes, size_t length,
                   struct err *e)
{
    if (remote->watcher) {
        remote->watcher->take(remote->watcher->state, is_stderr, bytes, length);
        return 0;
    }
    if (remote->collects) {
        buf_add(&remote->collected[is_stderr], bytes, length);
        return buf_check(&remote->collected[is_stderr], e);
    }
    if (io_write(is_stderr ? STDERR_FILENO : STDOUT_FILENO, bytes, length) == 0)
        return 0;
    int result = err_sys(e, "writing the command's output");
    send_signal(remote, result == -EPIPE ? SIGPIPE : SIGKILL);
    return result;
}

static int take_output(struct remote_command *remote, bool is_stderr, const json_t *data,
                       struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    if (!json_is_string(data) ||
        !base64_decode(&bytes, BASE64_STANDARD, json_string_value(data), json_string_length(data)))
        return err_set(e, -EBADMSG, "the daemon sent output that is not base64");
    if (buf_check(&bytes, e) < 0)
        return err_code(e);
    size_t repeated = MIN(bytes.length, remote->to_skip[is_stderr]);
    remote->to_skip[is_stderr] -= repeated;
    remote->delivered[is_stderr] += bytes.length - repeated;
    return deliver(remote, is_stderr, buf_text(&bytes) + repeated, bytes.length - repeated, e);
}

static int take_line(void *state, const json_t *line, struct err *e)
{
    json_t *record = json_object_get(line, "command");
    const json_t *data = json_object_get(line, "data");
    const char *stream = json_text(line, "stream");
    struct remote_command *remote = state;
    if (record && !remote->receipt)
        remote->receipt = json_incref(json_object_get(line, "receipt"));
    warn_of_image(line);
    if (record)
        return take_record(remote, record, e);
    if (text_equal(stream, "output") && remote->outputs.call)
        return run_outputs_take(&remote->outputs, line, e);
    if (text_equal(stream, "error") && json_text(data, "message"))
        return err_set(e, -EIO, "%s", json_text(data, "message"));
    return take_output(state, text_equal(stream, "stderr"), data, e);
}

static int add_output_to_record(const struct remote_command *remote, struct err *e)
{
    static const char *const names[] = {"stdout", "stderr"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct buf *output = &remote->collected[i];
        if (json_object_set_new(remote->record, names[i],
                                json_string_lossy(buf_text(output), output->length)) < 0)
            return err_no_memory(e);
        json_array_append_new(json_object_get(remote->record, "guestReported"),
                              json_string(names[i]));
    }
    return 0;
}

/* Takes the output that has not been delivered yet, and then the command's last record. */
static int take_rest(struct remote_command *remote, struct client *client, struct err *e)
{
    char logs_path[API_PATH_SIZE], end_path[API_PATH_SIZE];
    TEXT_FORMAT(logs_path, "%s/logs?outputEncoding=base64%s", remote->path,
                remote->so_far ? "&follow=false" : "");
    TEXT_FORMAT(end_path, "%s?wait=true", remote->path);
    struct client_request end = {
        .method = "GET", .path = end_path, .state = remote, .tick = on_tick};
    struct client_request logs = end;
    logs.path = logs_path;
    logs.receive_line = take_line;

    AUTO_JSON json_t *ended = NULL;
    memcpy(remote->to_skip, remote->delivered, sizeof remote->to_skip);
    int result = client_perform(client, &logs, NULL, e);
    if (result < 0 || remote->so_far)
        return result;
    if (client_perform(client, &end, &ended, e) < 0)
        return err_code(e);
    return take_record(remote, json_object_get(ended, "command"), e);
}

/* Waits for a daemon and takes the rest, as often as the daemon goes away. */
static int follow_again(struct remote_command *remote, struct client *client, struct err *e)
{
    struct client_request probe = {
        .method = "GET", .path = remote->path, .state = remote, .tick = on_tick};
    int result;
    do {
        if (client_perform_reconnecting(client, &probe, NULL, e) < 0)
            return err_wrap(e, "following the command again");
        result = take_rest(remote, client, e);
    } while ((result == -ECONNRESET || result == -ECONNREFUSED) && client_lost_daemon(client));
    return result;
}

/* Returns 0 if the command could be followed to its end after all. */
static int recover(struct remote_command *remote, struct client *client, struct err *e)
{
    if (!client_lost_daemon(client) || !remote->control)
        return err_code(e);
    if (remote->record)
        return follow_again(remote, client, e);
    return e->code == -ECONNRESET ? err_wrap(e, MAY_HAVE_STARTED) : err_code(e);
}

/* Sends the request, and reads the stream to its end. */
static int follow(struct remote_command *remote, struct client *client, const char *path,
                  json_t *request, struct err *e)
{
    struct client_request post = {.method = "POST",
                                  .path = path,
                                  .body = request,
                                  .at_most_once = true,
                                  .state = remote,
                                  .receive_line = take_line,
                                  .tick = on_tick};
    if (json_object_set_new(request, "outputEncoding", json_string("base64")) < 0)
        return err_no_memory(e);
    if (client_perform(client, &post, NULL, e) < 0 && recover(remote, client, e) < 0)
        return err_code(e);
    if (!json_is_integer(json_object_get(remote->record, "exitCode")))
        return err_set(e, -ECONNRESET, "the daemon's answer ended before the command did");
    return remote->collects ? add_output_to_record(remote, e) : 0;
}

static int follow_in_session(struct remote_command *remote, struct client *client, json_t *request,
                             struct err *e)
{
    json_t *options =
        json_pack("{sb sb sb}", "attachStdin", remote->wants_input, "wait", true, "logs", true);
    if (json_object_update_new(request, options) < 0)
        return err_no_memory(e);
    if (client_clone(client, &remote->control, e) < 0)
        return err_code(e);
    return follow(remote, client, API_PATH("/v2/sandboxes/sessions/%s/cmd", remote->session_id),
                  request, e);
}

/* Turns the result of follow() into an exit status. */
static int conclude(const struct remote_command *remote, const struct client *client,
                    struct command_place place, int result, struct err *e)
{
    if (result == -EPIPE)
        return EXIT_SIGNALLED + SIGPIPE;
    if (result == -EINTR)
        return interrupt_status();
    if (result < 0)
        return command_failure_status(client, e);
    command_explain_ending(remote->record, place);
    if (remote->collects && print_json(remote->record, e) < 0)
        return err_code(e);
    /* An exit status has only 8 bits, and truncation must not turn a failure into 0. */
    json_int_t status = json_int(remote->record, "exitCode");
    return status >= 0 && status <= UINT8_MAX ? (int)status : UINT8_MAX;
}

int remote_command_run(const struct call *call, struct client *client, const json_t *envelope,
                       json_t *request, struct err *e)
{
    if (interrupt_status())
        return interrupt_status();
    AUTO(remote_free)
    struct remote_command remote = {.session_id = envelope_session_id(envelope),
                                    .wants_input = input_is_piped(),
                                    .collects = call_has(call, "json")};
    int result = follow_in_session(&remote, client, request, e);
    return conclude(&remote, client, command_place_of(call, envelope), result, e);
}

int remote_command_detach(struct client *client, const char *session_id, json_t *request,
                          json_t **record, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    struct client_request post = {.method = "POST",
                                  .path = API_PATH("/v2/sandboxes/sessions/%s/cmd", session_id),
                                  .body = request,
                                  .at_most_once = true};
    if (client_perform(client, &post, &reply, e) < 0)
        return e->code == -ECONNRESET ? err_wrap(e, MAY_HAVE_STARTED) : err_code(e);
    *record = json_incref(json_object_get(reply, "command"));
    return 0;
}

int remote_command_replay(const struct call *call, struct client *client, const json_t *envelope,
                          json_t *record, struct err *e)
{
    bool so_far = command_is_running(record) && !call_has(call, "follow");
    AUTO(remote_free)
    struct remote_command remote = {
        .record = json_incref(record), .collects = call_has(call, "json"), .so_far = so_far};
    api_path(remote.path, "/v2/sandboxes/sessions/%s/cmd/%s", envelope_session_id(envelope),
             json_text(record, "id"));
    int result = take_rest(&remote, client, e);
    if (result < 0 && client_lost_daemon(client))
        result = follow_again(&remote, client, e);
    if (result == -EPIPE)
        return EXIT_SIGNALLED + SIGPIPE;
    if (result < 0)
        return result;
    if (command_is_running(remote.record))
        print_notice("the command is still running; -f follows it to its end");
    command_explain_ending(remote.record, command_place_of(call, envelope));
    if (!remote.collects)
        return 0;
    return add_output_to_record(&remote, e) < 0 ? err_code(e) : print_json(remote.record, e);
}

int remote_command_collect(struct client *client, const char *session_id, json_t *request,
                           json_t **record, struct err *e)
{
    AUTO(remote_free) struct remote_command remote = {.session_id = session_id, .collects = true};
    if (follow_in_session(&remote, client, request, e) < 0)
        return err_code(e);
    *record = TAKE(remote.record);
    return 0;
}

int remote_command_watch(struct client *client, const char *session_id, json_t *request,
                         const struct command_watcher *watcher, json_t **record, struct err *e)
{
    AUTO(remote_free) struct remote_command remote = {.session_id = session_id, .watcher = watcher};
    if (follow_in_session(&remote, client, request, e) < 0)
        return err_code(e);
    *record = TAKE(remote.record);
    return 0;
}

int remote_command_run_clean(const struct call *call, struct client *client, json_t *request,
                             json_t **receipt, struct err *e)
{
    AUTO(remote_free)
    struct remote_command remote = {.collects = call_has(call, "json"), .outputs.call = call};
    int result = follow(&remote, client, "/v1/runs", request, e);
    if (result == 0 && json_object_set(remote.record, "receipt", remote.receipt) < 0)
        return err_set(e, -EBADMSG, "the daemon sent no receipt");
    *receipt = TAKE(remote.receipt);
    int status = conclude(&remote, client, command_place_of_receipt(*receipt), result, e);
    return status == 0 && remote.outputs.missing ? EXIT_OUR_FAILURE : status;
}
