#include "runtime/vm/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/json.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/vm/saved_vms.h"

#define MAX_LINE (64 * KIB)

struct qmp_session {
    int socket;
    int stream; /* our end of the socket that carries the VM's state */
    int64_t deadline;
    struct buf unread;
    bool migrated;
    uint32_t awaited; /* the id of the last command */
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
    /* An earlier reader may have stopped in the middle of a line, whose rest is passed over. */
    json_parse(c->unread.bytes, length, out, e);
    buf_consume(&c->unread, length);
    return clock_steady_ms() < c->deadline ? 0 : err_set(e, -ETIMEDOUT, "QEMU has not answered");
}

/* Returns 1 for the last command's result, and 0 for anything else that is no failure. */
static int listen_once(struct qmp_session *c, struct err *e)
{
    AUTO_JSON json_t *message = NULL;
    if (next_message(c, &message, e) < 0)
        return err_code(e);
    const char *error_text = json_text(json_object_get(message, "error"), "desc");
    bool is_awaited = json_int(message, "id") == c->awaited;
    char shown[256];
    if (error_text && is_awaited)
        return err_set(e, -EIO, "QEMU refused: %s",
                       text_escape(shown, sizeof shown, error_text, strlen(error_text)));
    const char *status = json_text(json_object_get(message, "data"), "status");
    if (text_equal(status, "failed"))
        return err_set(e, -EIO, "QEMU could not move the VM's state");
    c->migrated |= text_equal(status, "completed");
    return is_awaited && json_object_get(message, "return");
}

static int execute(struct qmp_session *c, const char *name, const char *arguments,
                   const struct message_fds *fds, struct err *e)
{
    char line[256];
    random_fill(&c->awaited, sizeof c->awaited);
    c->awaited |= 1; /* A message without an id reads as 0. */
    TEXT_FORMAT(line, "{\"execute\": \"%s\", \"arguments\": {%s}, \"id\": %u}", name, arguments,
                c->awaited);
    if (io_wait(c->socket, POLLOUT, c->deadline) < 0)
        return err_sys(e, "waiting for QEMU's monitor");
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
    for (size_t total = 0; total <= SAVED_VM_MAX_STATE;) {
        if (io_wait(c->stream, POLLIN, c->deadline) < 0)
            return err_sys(e, "waiting for a VM's state");
        ssize_t count = TEMP_FAILURE_RETRY(read(c->stream, chunk, sizeof chunk));
        if (count == 0)
            return 0;
        if (count < 0 || io_write(state_fd, chunk, (size_t)count) < 0)
            return err_sys(e, "keeping a VM's state");
        total += (size_t)count;
    }
    return err_set(e, -EFBIG, "a VM's state is larger than %d MiB",
                   (int)(SAVED_VM_MAX_STATE / MIB));
}

static int send_state(struct qmp_session *c, const struct buf *state, struct err *e)
{
    for (size_t sent = 0; sent < state->length;) {
        if (io_wait(c->stream, POLLOUT, c->deadline) < 0)
            return err_sys(e, "waiting for QEMU to take a VM's state");
        ssize_t count =
            send(c->stream, state->bytes + sent, state->length - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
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
/* The disks have the first few sets of descriptors. */
#define STATE_SET "\"fdset-id\": 100"
#define STATE_FILE "\"filename\": \"/dev/fdset/100\""

int monitor_greet(int monitor, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    return execute(&c, "qmp_capabilities", "", NULL, e);
}

int monitor_save(int monitor, int state_fd, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    if (begin(&c, e) < 0 || execute(&c, "stop", "", NULL, e) < 0 ||
        execute(&c, "migrate", STATE_URI, NULL, e) < 0 || receive_state(&c, state_fd, e) < 0)
        return err_code(e);
    return await_migration(&c, e);
}

int monitor_load(int monitor, const struct buf *state, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    if (begin(&c, e) < 0 || execute(&c, "migrate-incoming", STATE_URI, NULL, e) < 0 ||
        send_state(&c, state, e) < 0)
        return err_code(e);
    return await_migration(&c, e);
}

/*
 * A migration would send every private page too. Despite its name, this command has nothing to do
 * with Xen: it writes each device's state, and no RAM. What it writes is charged to QEMU's cgroup.
 */
int monitor_pause(int monitor, size_t limit, struct buf *state, int64_t deadline, struct err *e)
{
    AUTO(qmp_session_end)
    struct qmp_session c = {.socket = monitor, .stream = -1, .deadline = deadline};
    AUTO_FD int file = memfd_create("device-state", MFD_CLOEXEC);
    /* QEMU takes a file from a set only if it was opened just as QEMU would open it. */
    AUTO(message_fds_close) struct message_fds given = {{file_reopen(file, O_WRONLY)}, 1};
    if (given.fd[0] < 0)
        return err_sys(e, "making a file for a VM's state");
    /* The last snapshot's file may still be in the set. If it is not, this fails. */
    execute(&c, "remove-fd", STATE_SET, NULL, e);
    if (execute(&c, "add-fd", STATE_SET, &given, e) < 0 || execute(&c, "stop", "", NULL, e) < 0 ||
        execute(&c, "xen-save-devices-state", STATE_FILE ", \"live\": false", NULL, e) < 0)
        return err_code(e);
    return file_read_fd(file, limit, state, e) < 0 ? err_wrap(e, "reading a VM's state") : 0;
}

void monitor_continue(int monitor)
{
    static const char line[] = "{\"execute\": \"cont\"}";
    send(monitor, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
}
