#include "api/vercel/shell.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/session.h"
#include "guest/stream.h"
#include "http/websocket.h"

enum {
    START_TIMEOUT_MS = 30 * SECOND_MS,
    GOODBYE_TIMEOUT_MS = 5 * SECOND_MS,
    CHUNK_SIZE = 16 << 10,
    MAX_LATER_TEXT = 4 << 10,
    OUR_FAILURE = 125,
    NO_SUCH_PROGRAM = 127,
};

struct shell {
    struct guest *guest;
    int socket;
    struct reader early;
    struct websocket *websocket;
    struct stream *stream;
    struct hearsay *said;
    struct buf typed;
    bool ended;
    int64_t hang_up_at; /* 0: never */
};

/* Closes the WebSocket, after the exit message has been queued. */
static void finish(struct shell *shell)
{
    websocket_close(shell->websocket);
    shell->ended = true;
    shell->hang_up_at = clock_steady_ms() + GOODBYE_TIMEOUT_MS;
    buf_free(&shell->typed);
}

/* The protocol has no message for an error, so it goes to the terminal. */
static void fail(struct shell *shell, const struct err *e)
{
    char text[sizeof e->text + 32];
    if (!e->reason)
        log_error("serving a shell: %s", e->text);
    TEXT_FORMAT(text, "firsthand: %s\r\n", e->reason ? e->text : "an internal error occurred");
    websocket_send_bytes(shell->websocket, text, strlen(text));
    int code = e->reason == REFUSED_EXECUTABLE_NOT_FOUND ? NO_SUCH_PROGRAM : OUR_FAILURE;
    websocket_send_json(shell->websocket,
                        json_pack("{ss si s[]}", "type", "exit", "code", code, "guestReported"));
    finish(shell);
}

static int read_environment(const json_t *assignments, json_t *env, struct err *e)
{
    if (json_object_set_new(env, "TERM", json_string("xterm-256color")) < 0)
        return err_no_memory(e);
    for (size_t i = 0; i < json_array_size(assignments); i++) {
        const char *name = json_string_value(json_array_get(assignments, i));
        const char *equals = strchr(name, '=');
        if (!equals || equals == name)
            return err_bad_request(e, "each item of `env` must be NAME=value");
        if (json_object_setn_new(env, name, (size_t)(equals - name), json_string(equals + 1)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static uint16_t dimension(const json_t *message, const char *key, uint16_t usual)
{
    json_int_t given = json_int(message, key);
    return given > 0 && given <= UINT16_MAX ? (uint16_t)given : usual;
}

static int start(struct shell *shell, const json_t *message, struct err *e)
{
    static const struct field fields[] = {
        {"type", FIELD_TEXT, 1, 16, .required = true},
        {"command", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
        {"args", FIELD_TEXT_LIST, 0, 65536, .nullable = true},
        {"env", FIELD_TEXT_LIST, 0, 4096, .nullable = true},
        {"cwd", FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true},
        {"cols", FIELD_INTEGER, 0, UINT16_MAX, .nullable = true},
        {"rows", FIELD_INTEGER, 0, UINT16_MAX, .nullable = true},
        {.name = "sudo", .type = FIELD_FLAG},
        {0},
    };
    AUTO_JSON json_t *env = json_object();
    if (fields_check(message, fields, NULL, e) < 0 ||
        read_environment(json_object_get(message, "env"), env, e) < 0)
        return err_code(e);
    struct task_spec task = {.kind = OPEN_PROGRAM,
                             .flags = OPEN_ON_TERMINAL | OPEN_WITH_INPUT | OPEN_WITH_OUTPUT,
                             .columns = dimension(message, "cols", 80),
                             .rows = dimension(message, "rows", 24),
                             .program = json_text(message, "command"),
                             .args = json_object_get(message, "args"),
                             .env = env,
                             .is_polled = true,
                             .cwd = json_text(message, "cwd")};
    if (json_flag(message, "sudo") && guest_grant_sudo(shell->guest, &task.flags, e) < 0)
        return err_code(e);
    shell->hang_up_at = 0;
    return stream_open(shell->guest, &task, &shell->stream, e);
}

static int handle_message(struct shell *shell, bool is_text, const void *bytes, size_t length,
                          struct err *e)
{
    AUTO_JSON json_t *message = NULL;
    size_t cost;
    if (is_text && shell->stream && length > MAX_LATER_TEXT)
        return err_bad_request(e, "after the first, a text message may have %d bytes",
                               MAX_LATER_TEXT);
    if (is_text && json_check_size(bytes, length, &cost, e) < 0)
        return err_code(e);
    if (is_text && json_parse(bytes, length, &message, e) < 0)
        return err_bad_request(e, "%s", e->text);
    const char *type = json_text(message, "type");
    if (!shell->stream)
        return text_equal(type, "start")
                   ? start(shell, message, e)
                   : err_bad_request(e, "the first message must be of type \"start\"");
    if (!is_text)
        buf_add(&shell->typed, bytes, length);
    else if (text_equal(type, "resize"))
        stream_resize(shell->stream, dimension(message, "cols", 80),
                      dimension(message, "rows", 24));
    return buf_check(&shell->typed, e);
}

static void on_message(void *state, bool is_text, const void *bytes, size_t length)
{
    struct err e;
    struct shell *shell = state;
    if (!shell->ended && handle_message(shell, is_text, bytes, length, &e) < 0)
        fail(shell, &e);
}

static bool wants_input(const struct shell *shell)
{
    return shell->typed.length < WIRE_MAX_DATA;
}

static ssize_t receive(void *state, void *out, size_t size)
{
    struct shell *shell = state;
    if (shell->early.left) {
        size = size < shell->early.left ? size : shell->early.left;
        rd_copy(&shell->early, out, size);
        return (ssize_t)size;
    }
    if (!wants_input(shell))
        return -EAGAIN;
    ssize_t count = recv(shell->socket, out, size, MSG_DONTWAIT);
    return count < 0 ? -errno : count;
}

static ssize_t transmit(void *state, const void *bytes, size_t length)
{
    const struct shell *shell = state;
    ssize_t count = send(shell->socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    return count < 0 ? -errno : count;
}

/* Returns 0 once the program has ended and all of its output is on its way. */
static ssize_t pass_output(struct shell *shell, struct err *e)
{
    while (websocket_has_room(shell->websocket)) {
        ssize_t count = stream_read(shell->stream, shell->said, CHUNK_SIZE, 0, e);
        if (count <= 0)
            return count;
        hearsay_to_websocket(shell->said, shell->websocket);
    }
    /* A client that has stopped reading must not keep hold of a stopped session. */
    int result = stream_await_end(shell->stream, NULL, 0, e);
    return result == 0 ? -EAGAIN : result;
}

static void relay(struct shell *shell)
{
    struct err e;
    stream_feed(shell->stream, &shell->typed);
    ssize_t result = pass_output(shell, &e);
    if (result == -EAGAIN)
        return;
    if (result < 0 || stream_await_end(shell->stream, shell->said, 0, &e) < 0) {
        fail(shell, &e);
        return;
    }
    json_t *message = json_pack("{ss si s[s]}", "type", "exit", "code", 0, "guestReported", "code");
    hearsay_to_websocket_field(shell->said, message, "code", shell->websocket);
    finish(shell);
}

/* Returns false if it is time to hang up. */
static bool await_events(struct shell *shell)
{
    short events =
        (short)(websocket_events(shell->websocket) & (wants_input(shell) ? ~0 : ~POLLIN));
    struct pollfd watched = {.fd = shell->socket, .events = (short)(events | POLLRDHUP)};
    stream_poll(shell->ended ? NULL : shell->stream, &watched, 1, SECOND_MS);
    if (!shell->hang_up_at && guest_is_gone(shell->guest))
        shell->hang_up_at = clock_steady_ms() + GOODBYE_TIMEOUT_MS;
    return !(watched.revents & (POLLRDHUP | POLLHUP | POLLERR)) &&
           (!shell->hang_up_at || clock_steady_ms() < shell->hang_up_at);
}

void shell_serve(struct guest *guest, struct sign_in_watch *sign_in, int socket, const void *early,
                 size_t early_length)
{
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    struct shell shell = {.guest = guest,
                          .socket = socket,
                          .early = rd_over(early, early_length),
                          .said = said,
                          .hang_up_at = clock_steady_ms() + START_TIMEOUT_MS};
    AUTO(websocket_free_drop)
    struct websocket *websocket = shell.websocket =
        websocket_new((struct websocket_peer){&shell, receive, transmit, on_message}, false);
    while (said && websocket && websocket_pump(websocket)) {
        struct err e;
        if (!shell.ended && sign_in_watch_check(sign_in, &e) < 0)
            fail(&shell, &e);
        if (shell.stream && !shell.ended)
            relay(&shell);
        if (!await_events(&shell))
            break;
    }
    stream_close_drop(&shell.stream);
    buf_free(&shell.typed);
}
