#include "runtime/vm/monitor.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/io.h"
#include "base/json.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_LINE (64 * KIB)
#define MAX_STATE (64 * MIB)

struct qmp_session {
    int socket;
    int stream; /* our end of the socket that carries the VM's state */
    int64_t deadline;
    struct buf unread;
    bool migrated;
};

static void qmp_session_end(struct qmp_session *c)
{
    buf_free(&c->unread);
    fd_drop(&c->stream);
}

static int next_message(struct qmp_session *c, json_t **out, struct err *e)
{
    const char *end;
    while (!(end = memchr(buf_text(&c->unread), '\n', c->unread.length))) {
        char chunk[1024];
        if (c->unread.length > MAX_LINE)
            return err_set(e, -EMSGSIZE, "QEMU's monitor sent too long a line");
        if (io_wait(c->socket, POLLIN, c->deadline) < 0)
            return err_sys(e, "waiting for QEMU's monitor");
        ssize_t count = TEMP_FAILURE_RETRY(read(c->socket, chunk, sizeof chunk));
        if (count <= 0)
            return err_set(e, -EPIPE, "QEMU has exited");
        buf_add(&c->unread, chunk, (size_t)count);
        if (buf_check(&c->unread, e) < 0)
            return err_code(e);
    }
    size_t length = (size_t)(end - c->unread.bytes) + 1;
    int result = json_parse(c->unread.bytes, length, out, e);
    buf_consume(&c->unread, length);
    return result;
}

/* Returns 1 for a command's result, and 0 for anything else that is no failure. */
static int listen_once(struct qmp_session *c, struct err *e)
{
    AUTO_JSON json_t *message = NULL;
    if (next_message(c, &message, e) < 0)
        return err_code(e);
    const char *error_text = json_text(json_object_get(message, "error"), "desc");
    if (error_text)
        return err_set(e, -EIO, "QEMU refused: %s", error_text);
    const char *status = json_text(json_object_get(message, "data"), "status");
    if (text_equal(status, "failed"))
        return err_set(e, -EIO, "QEMU could not move the VM's state");
    c->migrated |= text_equal(status, "completed");
    return json_object_get(message, "return") != NULL;
}

static int execute(struct qmp_session *c, const char *name, const char *arguments,
                   const struct message_fds *fds, struct err *e)
{
    char line[256];
    TEXT_FORMAT(line, "{\"execute\": \"%s\", \"arguments\": {%s}}", name, arguments);
    int result = message_send(c->socket, line, strlen(line), fds, e);
    while (result == 0)
        result = listen_once(c, e);
    return result < 0 ? err_wrap(e, "%s", name) : 0;
}

static int begin(struct qmp_session *c, struct err *e)
{
    static const char capabilities[] =
        "\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true},"
        " {\"capability\": \"events\", \"state\": true}]";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making a socket for a VM's state");
    c->stream = ends[0];
    AUTO(message_fds_close) struct message_fds state = {.fd = {ends[1]}, .count = 1};
    if (execute(c, "qmp_capabilities", "", NULL, e) < 0 ||
        execute(c, "migrate-set-capabilities", capabilities, NULL, e) < 0)
        return err_code(e);
    return execute(c, "getfd", "\"fdname\": \"state\"", &state, e);
}

/* QEMU closes its end when it has sent everything. */
static int receive_state(struct qmp_session *c, int state_fd, struct err *e)
{
    char chunk[16 * KIB];
    for (size_t total = 0; total <= MAX_STATE;) {
        if (io_wait(c->stream, POLLIN, c->deadline) < 0)
            return err_sys(e, "waiting for a VM's state");
        ssize_t count = TEMP_FAILURE_RETRY(read(c->stream, chunk, sizeof chunk));
        if (count == 0)
            return 0;
        if (count < 0 || io_write(state_fd, chunk, (size_t)count) < 0)
            return err_sys(e, "keeping a VM's state");
        total += (size_t)count;
    }
    return err_set(e, -EFBIG, "a VM's state is larger than %d MiB", (int)(MAX_STATE / MIB));
}

static int send_state(struct qmp_session *c, int state_fd, struct err *e)
{
    AUTO_BUF struct buf state = {0};
    if (file_read_fd(state_fd, MAX_STATE, &state, e) < 0)
        return err_code(e);
    for (size_t sent = 0; sent < state.length;) {
        if (io_wait(c->stream, POLLOUT, c->deadline) < 0)
            return err_sys(e, "waiting for QEMU to take a VM's state");
        ssize_t count =
            send(c->stream, state.bytes + sent, state.length - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN)
            return err_sys(e, "giving QEMU a VM's state");
        sent += count < 0 ? 0 : (size_t)count;
    }
    return 0;
}

static int await_migration(struct qmp_session *c, struct err *e)
{
    while (!c->migrated) {
        if (listen_once(c, e) < 0)
            return err_code(e);
    }
    return 0;
}

#define STATE_URI "\"uri\": \"fd:state\""

int monitor_save(int monitor, int state_fd, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    if (begin(&c, e) < 0 || execute(&c, "stop", "", NULL, e) < 0 ||
        execute(&c, "migrate", STATE_URI, NULL, e) < 0 || receive_state(&c, state_fd, e) < 0)
        return err_code(e);
    return await_migration(&c, e);
}

int monitor_resume(int monitor, int state_fd, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    if (begin(&c, e) < 0 || execute(&c, "migrate-incoming", STATE_URI, NULL, e) < 0 ||
        send_state(&c, state_fd, e) < 0 || await_migration(&c, e) < 0)
        return err_code(e);
    return execute(&c, "cont", "", NULL, e);
}
