#include "runtime/link.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define SILENCE_TIMEOUT_MS (20 * SECOND_MS)
/* A freeze may have gigabytes to write first, and the others may wait for the store. */
#define DISK_TIMEOUT_MS (10 * MINUTE_MS)
#define REQUEST_TIMEOUT_MS (2 * MINUTE_MS)
#define MEASURE_WAIT_MS SECOND_MS
#define CONSOLE_LOG_BYTES 2048

/* Returns the reply's code. Descriptors go to `call`; without one, they are closed. */
static int accept_reply(const struct keeper_reply *reply, struct message_fds *fds,
                        struct keeper_call *call, struct err *e)
{
    if (reply->code < 0)
        return err_set(e, reply->code, "%.*s", (int)sizeof reply->text, reply->text);
    if (!call)
        return 0;
    if (fds->count != call->wanted_fds)
        return err_set(e, -EPROTO, "the launcher is of another build than the daemon");
    call->received = *fds;
    fds->count = 0;
    return 0;
}

static int await_launcher(int socket, int64_t timeout_ms, struct keeper_call *call, struct err *e)
{
    struct keeper_reply reply = {0};
    AUTO(message_fds_close) struct message_fds fds = {0};
    if (io_wait(socket, POLLIN, clock_steady_ms() + timeout_ms) < 0)
        return err_sys(e, "waiting for the launcher");
    if (message_receive(socket, &reply, sizeof reply, &fds, e) < 0)
        return err_wrap(e, "hearing from the launcher");
    return accept_reply(&reply, &fds, call, e);
}

int launcher_start(const struct launcher_setup *setup, const struct message_fds *fds,
                   struct launcher_link *out, struct err *e)
{
    int ends[2];
    AUTO_FD int program = process_open_sibling("firsthand-launcher", e);
    if (program < 0 || message_pair(ends, e) < 0)
        return err_code(e);
    out->socket = ends[0];
    out->silence_ms = SILENCE_TIMEOUT_MS;
    AUTO_FD int theirs = ends[1];
    const struct timeval timeout = {.tv_sec = SILENCE_TIMEOUT_MS / SECOND_MS};
    if (setsockopt(out->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0)
        return err_sys(e, "setting the launcher's timeout");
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
    return await_launcher(out->socket, REQUEST_TIMEOUT_MS, NULL, e);
}

void launcher_stop(struct launcher_link *launcher)
{
    struct err e;
    fd_drop(&launcher->socket);
    if (launcher->process.pid > 0 &&
        process_wait(&launcher->process, clock_steady_ms() + REQUEST_TIMEOUT_MS, &e) < 0)
        log_warning("the launcher has not finished: %s", e.text);
}

static int send_order(const struct launcher_link *launcher, struct launcher_message message, int fd,
                      struct err *e)
{
    const struct message_fds fds = {.fd = {fd}, .count = 1};
    if (message_send(launcher->socket, &message, sizeof message, &fds, e) < 0)
        return err_wrap(e, "reaching the launcher");
    return 0;
}

/* Returns the socket on which the launcher's new child listens. */
static int give_order(const struct launcher_link *launcher, enum launcher_order order,
                      struct err *e)
{
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    if (send_order(launcher, (struct launcher_message){.order = order}, theirs, e) < 0)
        return err_code(e);
    return fd_take(&ours);
}

/* Afterwards every call fails at once, so a late reply cannot be taken for another's. */
static int abandon(struct keeper_link *keeper, struct err *e)
{
    log_error("killing a machine whose keeper does not answer");
    keeper->unanswered = false;
    shutdown(keeper->socket, SHUT_RDWR);
    send_order(keeper->launcher, (struct launcher_message){.order = ORDER_KILL}, keeper->pidfd, e);
    return err_set(e, -ETIMEDOUT, "the machine's keeper does not answer");
}

static int64_t timeout_of(enum request_type type)
{
    bool waits_for_disk =
        type == REQUEST_START || type == REQUEST_FREEZE || type == REQUEST_COMPARE;
    return waits_for_disk ? DISK_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
}

/* The time at which a keeper that has not answered is taken to be stuck. */
static int64_t stuck_at(const struct keeper_link *keeper)
{
    int64_t overrun_at = keeper->asked_at + timeout_of(keeper->asked);
    /* The thread that says that it is busy starts only when the machine is reserved. */
    if (keeper->asked == REQUEST_PREPARE)
        return overrun_at;
    return MIN(overrun_at, keeper->heard_at + keeper->launcher->silence_ms);
}

static void expect_reply(struct keeper_link *keeper, enum request_type type)
{
    keeper->unanswered = true;
    keeper->asked = type;
    keeper->asked_at = keeper->heard_at = clock_steady_ms();
}

/*
 * Waits for the reply to the last request. If `leave_at` passes first, or the machine is killed
 * while `call` starts it, the request stays unanswered and the keeper goes on with it.
 */
static int await_reply(struct keeper_link *keeper, int64_t leave_at, struct keeper_call *call,
                       struct err *e)
{
    for (;;) {
        struct keeper_reply reply = {0};
        AUTO(message_fds_close) struct message_fds fds = {0};
        if (call && keeper->asked == REQUEST_START && keeper->killed)
            return err_set(e, -ECANCELED, "the machine was killed");
        if (io_wait(keeper->socket, POLLIN, MIN(leave_at, stuck_at(keeper))) < 0)
            return clock_steady_ms() < stuck_at(keeper) ? err_sys(e, "waiting for a keeper")
                                                        : abandon(keeper, e);
        ssize_t length = message_receive(keeper->socket, &reply, sizeof reply, &fds, e);
        keeper->heard_at = clock_steady_ms();
        keeper->unanswered = length >= 0 && reply.busy;
        if (length < 0)
            return err_wrap(e, "hearing from the launcher");
        if (reply.busy)
            continue;
        keeper->slot = reply.slot;
        if (reply.code == 0 && (keeper->asked == REQUEST_MEASURE || keeper->asked == REQUEST_HALT))
            keeper->usage = reply.usage;
        return accept_reply(&reply, &fds, call, e);
    }
}

/* Returns whether the keeper is ready for another request. */
static bool catch_up(struct keeper_link *keeper, int64_t leave_at)
{
    struct err of_no_interest;
    if (keeper->unanswered)
        await_reply(keeper, leave_at, NULL, &of_no_interest);
    return !keeper->unanswered;
}

static int meet_keeper(struct keeper_link *keeper, struct err *e)
{
    struct keeper_call introduction = {.wanted_fds = 1};
    struct keeper_call prepare = {.request.type = REQUEST_PREPARE, .wanted_fds = 2};
    AUTO_FD int socket = give_order(keeper->launcher, ORDER_KEEPER, e);
    if (socket < 0 || await_launcher(socket, keeper->launcher->silence_ms, &introduction, e) < 0)
        return err_code(e);
    keeper->socket = fd_take(&socket);
    keeper->pidfd = introduction.received.fd[0];
    if (keeper_call(keeper, &prepare, e) < 0)
        return err_code(e);
    keeper->console = prepare.received.fd[0];
    keeper->supervisor = prepare.received.fd[1];
    return 0;
}

int keeper_open(const struct launcher_link *launcher, struct keeper_link *out, struct err *e)
{
    *out = NO_KEEPER;
    out->launcher = launcher;
    if (meet_keeper(out, e) == 0)
        return 0;
    keeper_close(out);
    return err_wrap(e, "preparing a machine");
}

/* At most one request is in the socket at a time, so sending does not block. */
static int send_request(struct keeper_link *keeper, const struct keeper_call *call, struct err *e)
{
    AUTO_BUF struct buf message = {0};
    buf_add(&message, &call->request, sizeof call->request);
    if (call->payload)
        buf_add(&message, call->payload->bytes, call->payload->length);
    if (buf_check(&message, e) < 0 ||
        message_send(keeper->socket, message.bytes, message.length, call->fds, e) < 0)
        return err_wrap(e, "reaching the machine's keeper");
    expect_reply(keeper, call->request.type);
    return 0;
}

int keeper_call(struct keeper_link *keeper, struct keeper_call *call, struct err *e)
{
    if (call->request.type == REQUEST_START && keeper->killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    catch_up(keeper, INT64_MAX);
    return send_request(keeper, call, e) < 0 ? err_code(e)
                                             : await_reply(keeper, INT64_MAX, call, e);
}

int keeper_adopt(struct keeper_link *keeper, int pidfd, struct err *e)
{
    const struct launcher_message message = {.order = ORDER_ADOPT, .slot = keeper->slot};
    return send_order(keeper->launcher, message, pidfd, e);
}

void keeper_measure(struct keeper_link *keeper)
{
    struct err e;
    const struct keeper_call call = {.request.type = REQUEST_MEASURE};
    if (catch_up(keeper, 0) && send_request(keeper, &call, &e) == 0)
        catch_up(keeper, clock_steady_ms() + MEASURE_WAIT_MS);
}

void keeper_kill(struct keeper_link *keeper)
{
    keeper->killed = true;
    shutdown(keeper->supervisor, SHUT_WR);
}

bool keeper_take_crash(struct keeper_link *keeper, struct err *e)
{
    struct crash_report report;
    if (recv(keeper->supervisor, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        return false;
    if (report.out_of_memory)
        err_describe(e, -ENOMEM, NULL, "the kernel killed QEMU for lack of memory");
    else if (report.status > 128)
        err_describe(e, -EIO, NULL, "QEMU was ended by signal %d", report.status - 128);
    else
        err_describe(e, -EIO, NULL, "QEMU exited with status %d", report.status);
    return true;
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
static bool await_farewell(struct keeper_link *keeper)
{
    struct err e;
    catch_up(keeper, INT64_MAX);
    /* A spare does not say that it is busy, so it gets as long as it had to prepare. */
    expect_reply(keeper, keeper->asked == REQUEST_PREPARE ? REQUEST_PREPARE : REQUEST_REWIND);
    return shutdown(keeper->socket, SHUT_WR) == 0 && await_reply(keeper, INT64_MAX, NULL, &e) == 0;
}

/* A keeper's descriptors close when it dies, and a sweep passes over one that still has them. */
static int sweep_after(struct keeper_link *keeper, struct err *e)
{
    int64_t silence_ms = keeper->launcher->silence_ms;
    if (keeper->supervisor >= 0)
        io_wait(keeper->supervisor, POLLRDHUP, clock_steady_ms() + silence_ms);
    AUTO_FD int sweeper = give_order(keeper->launcher, ORDER_SWEEP, e);
    return sweeper < 0 ? sweeper : await_launcher(sweeper, 2 * silence_ms, NULL, e);
}

void keeper_close(struct keeper_link *keeper)
{
    struct err e;
    if (keeper->socket >= 0 && !await_farewell(keeper) && sweep_after(keeper, &e) < 0)
        log_warning("part of a machine is left until the next start: %s", e.text);
    fd_drop(&keeper->socket);
    fd_drop(&keeper->console);
    fd_drop(&keeper->supervisor);
    fd_drop(&keeper->pidfd);
}

bool link_is_up(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) <= 0;
}
