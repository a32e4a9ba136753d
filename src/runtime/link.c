#include "runtime/link.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

/* A freeze may have gigabytes to write first; a keeper that takes longer than this is stuck. */
#define REPLY_PATIENCE_MS (10 * MINUTE_MS)
#define EXIT_PATIENCE_MS (2 * MINUTE_MS)
#define CONSOLE_LOG_BYTES 2048

static int await_reply(int socket, int64_t patience_ms, struct keeper_call *call, struct err *e)
{
    if (io_wait(socket, POLLIN, clock_steady_ms() + patience_ms) < 0) {
        int result = err_sys(e, "waiting for the launcher");
        /* A late reply must not be taken for the answer to the next request. */
        shutdown(socket, SHUT_RDWR);
        return result;
    }
    struct keeper_reply reply = {0};
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (message_receive(socket, &reply, sizeof reply, &fds, e) < 0)
        return err_wrap(e, "hearing from the launcher");
    if (reply.code < 0)
        return err_set(e, reply.code, "%.*s", (int)sizeof reply.text, reply.text);
    if (fds.count != call->wanted_fds)
        return err_set(e, -EPROTO, "the launcher is of another build than the daemon");
    call->usage = reply.usage;
    call->received = fds;
    fds.count = 0;
    return 0;
}

int launcher_start(const struct launcher_setup *setup, const struct message_fds *fds,
                   struct launcher_link *out, struct err *e)
{
    int ends[2];
    AUTO_FD int program = process_open_sibling("firsthand-launcher", e);
    if (program < 0 || message_pair(ends, e) < 0)
        return err_code(e);
    out->socket = ends[0];
    AUTO_FD int theirs = ends[1];
    const int passed[] = {-1, -1, STDERR_FILENO, [LAUNCHER_SOCKET_FD] = theirs};
    struct process_spec spec = {.argv = (const char *const[]){"firsthand-launcher", NULL},
                                .program_fd = program,
                                .fds = passed,
                                .fd_count = COUNT_OF(passed)};
    if (process_start(&spec, &out->process, e) < 0)
        return err_code(e);
    fd_drop(&theirs);
    if (message_send(out->socket, setup, sizeof *setup, fds, e) < 0)
        return err_code(e);
    return await_reply(out->socket, EXIT_PATIENCE_MS, &(struct keeper_call){0}, e);
}

void launcher_stop(struct launcher_link *launcher)
{
    struct err e;
    fd_drop(&launcher->socket);
    if (launcher->process.pid > 0 &&
        process_wait(&launcher->process, clock_steady_ms() + EXIT_PATIENCE_MS, &e) < 0)
        log_warning("the launcher has not finished: %s", e.text);
}

/* Returns the socket on which the launcher's new child listens. */
static int give_order(const struct launcher_link *launcher, uint8_t order, struct err *e)
{
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0];
    AUTO(message_fds_close) struct message_fds theirs = {.fd = {ends[1]}, .count = 1};
    if (message_send(launcher->socket, &order, sizeof order, &theirs, e) < 0)
        return err_wrap(e, "reaching the launcher");
    return fd_take(&ours);
}

int keeper_open(const struct launcher_link *launcher, struct keeper_link *out, struct err *e)
{
    *out = NO_KEEPER;
    out->launcher = launcher;
    out->socket = give_order(launcher, ORDER_KEEPER, e);
    struct keeper_call call = {.request.type = REQUEST_PREPARE, .wanted_fds = 1};
    if (out->socket < 0 || keeper_call(out, &call, e) < 0) {
        keeper_close(out);
        return err_wrap(e, "preparing a machine");
    }
    out->console = call.received.fd[0];
    return 0;
}

int keeper_call(struct keeper_link *keeper, struct keeper_call *call, struct err *e)
{
    AUTO_BUF struct buf message = {0};
    buf_add(&message, &call->request, sizeof call->request);
    if (call->payload)
        buf_add(&message, call->payload->bytes, call->payload->length);
    if (buf_check(&message, e) < 0 ||
        message_send(keeper->socket, message.bytes, message.length, call->fds, e) < 0)
        return err_wrap(e, "reaching the machine's keeper");
    return await_reply(keeper->socket, REPLY_PATIENCE_MS, call, e);
}

int keeper_ask(struct keeper_link *keeper, enum request_type type, struct err *e)
{
    return keeper_call(keeper, &(struct keeper_call){.request.type = type}, e);
}

void keeper_log_console(struct keeper_link *keeper, const char *hostname)
{
    char bytes[CONSOLE_LOG_BYTES], escaped[CONSOLE_LOG_BYTES];
    ssize_t length = read(keeper->console, bytes, sizeof bytes);
    if (length > 0)
        log_info("the console of %s reports: %s", hostname,
                 text_escape(escaped, sizeof escaped, bytes, (size_t)length));
}

/* A keeper's last reply says that it has cleared everything itself. */
void keeper_close(struct keeper_link *keeper)
{
    struct err e;
    struct keeper_call farewell = {0};
    if (keeper->socket >= 0 && (shutdown(keeper->socket, SHUT_WR) < 0 ||
                                await_reply(keeper->socket, EXIT_PATIENCE_MS, &farewell, &e) < 0)) {
        AUTO_FD int sweeper = give_order(keeper->launcher, ORDER_SWEEP, &e);
        if (sweeper < 0 || await_reply(sweeper, EXIT_PATIENCE_MS, &farewell, &e) < 0)
            log_warning("part of a machine is left until the next start: %s", e.text);
    }
    fd_drop(&keeper->socket);
    fd_drop(&keeper->console);
}

bool link_is_up(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) <= 0;
}
