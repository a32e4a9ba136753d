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
static int accept_reply(const struct supervisor_reply *reply, struct message_fds *fds,
                        struct supervisor_call *call, struct err *e)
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

static int await_launcher(int socket, int64_t timeout_ms, struct supervisor_call *call,
                          struct err *e)
{
    struct supervisor_reply reply = {0};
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

static int tell_launcher(const struct launcher_link *launcher, struct launcher_request message,
                         int fd, struct err *e)
{
    const struct message_fds fds = {.fd = {fd}, .count = 1};
    if (message_send(launcher->socket, &message, sizeof message, &fds, e) < 0)
        return err_wrap(e, "reaching the launcher");
    return 0;
}

/* Returns the socket on which the launcher's new child listens. */
static int ask_for_child(const struct launcher_link *launcher, enum launcher_request_type type,
                         struct err *e)
{
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    if (tell_launcher(launcher, (struct launcher_request){.type = type}, theirs, e) < 0)
        return err_code(e);
    return fd_take(&ours);
}

/* Afterwards every call fails at once, so a late reply cannot be taken for another's. */
static int abandon(struct supervisor_link *supervisor, struct err *e)
{
    log_error("killing a machine whose supervisor does not answer");
    supervisor->reply_pending = false;
    shutdown(supervisor->socket, SHUT_RDWR);
    tell_launcher(supervisor->launcher, (struct launcher_request){.type = LAUNCHER_KILL},
                  supervisor->pidfd, e);
    return err_set(e, -ETIMEDOUT, "the machine's supervisor does not answer");
}

static int64_t timeout_of(enum request_type type)
{
    bool waits_for_disk =
        type == REQUEST_START || type == REQUEST_FREEZE || type == REQUEST_COMPARE;
    return waits_for_disk ? DISK_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
}

/* The time at which a supervisor that has not answered is taken to be stuck. */
static int64_t stuck_at(const struct supervisor_link *supervisor)
{
    int64_t overrun_at = supervisor->asked_at + timeout_of(supervisor->asked);
    /* The thread that says that it is busy starts only when the machine is reserved. */
    if (supervisor->asked == REQUEST_PREPARE)
        return overrun_at;
    return MIN(overrun_at, supervisor->heard_at + supervisor->launcher->silence_ms);
}

static void expect_reply(struct supervisor_link *supervisor, enum request_type type)
{
    supervisor->reply_pending = true;
    supervisor->asked = type;
    supervisor->asked_at = supervisor->heard_at = clock_steady_ms();
}

/*
 * Waits for the reply to the last request. If `leave_at` passes first, or the machine is killed
 * while `call` starts it, the request stays reply_pending and the supervisor goes on with it.
 */
static int await_reply(struct supervisor_link *supervisor, int64_t leave_at,
                       struct supervisor_call *call, struct err *e)
{
    for (;;) {
        struct supervisor_reply reply = {0};
        AUTO(message_fds_close) struct message_fds fds = {0};
        if (call && supervisor->asked == REQUEST_START && supervisor->killed)
            return err_set(e, -ECANCELED, "the machine was killed");
        if (io_wait(supervisor->socket, POLLIN, MIN(leave_at, stuck_at(supervisor))) < 0)
            return clock_steady_ms() < stuck_at(supervisor) ? err_sys(e, "waiting for a supervisor")
                                                            : abandon(supervisor, e);
        ssize_t length = message_receive(supervisor->socket, &reply, sizeof reply, &fds, e);
        supervisor->heard_at = clock_steady_ms();
        supervisor->reply_pending = length >= 0 && reply.busy;
        if (length < 0)
            return err_wrap(e, "hearing from the launcher");
        if (reply.busy)
            continue;
        supervisor->slot = reply.slot;
        if (reply.code == 0 &&
            (supervisor->asked == REQUEST_MEASURE || supervisor->asked == REQUEST_HALT))
            supervisor->usage = reply.usage;
        return accept_reply(&reply, &fds, call, e);
    }
}

/* Returns whether the supervisor is ready for another request. */
static bool catch_up(struct supervisor_link *supervisor, int64_t leave_at)
{
    struct err ignored;
    if (supervisor->reply_pending)
        await_reply(supervisor, leave_at, NULL, &ignored);
    return !supervisor->reply_pending;
}

static int connect_and_prepare(struct supervisor_link *supervisor, struct err *e)
{
    struct supervisor_call first_reply = {.wanted_fds = 1};
    struct supervisor_call prepare = {.request.type = REQUEST_PREPARE, .wanted_fds = 2};
    AUTO_FD int socket = ask_for_child(supervisor->launcher, LAUNCHER_FORK_SUPERVISOR, e);
    if (socket < 0 || await_launcher(socket, supervisor->launcher->silence_ms, &first_reply, e) < 0)
        return err_code(e);
    supervisor->socket = fd_take(&socket);
    supervisor->pidfd = first_reply.received.fd[0];
    if (supervisor_call(supervisor, &prepare, e) < 0)
        return err_code(e);
    supervisor->console = prepare.received.fd[0];
    supervisor->watchdog = prepare.received.fd[1];
    return 0;
}

int supervisor_open(const struct launcher_link *launcher, struct supervisor_link *out,
                    struct err *e)
{
    *out = NO_SUPERVISOR;
    out->launcher = launcher;
    if (connect_and_prepare(out, e) == 0)
        return 0;
    supervisor_close(out);
    return err_wrap(e, "preparing a machine");
}

/* At most one request is in the socket at a time, so sending does not block. */
static int send_request(struct supervisor_link *supervisor, const struct supervisor_call *call,
                        struct err *e)
{
    AUTO_BUF struct buf message = {0};
    buf_add(&message, &call->request, sizeof call->request);
    if (call->payload)
        buf_add(&message, call->payload->bytes, call->payload->length);
    if (buf_check(&message, e) < 0 ||
        message_send(supervisor->socket, message.bytes, message.length, call->fds, e) < 0)
        return err_wrap(e, "reaching the machine's supervisor");
    expect_reply(supervisor, call->request.type);
    return 0;
}

int supervisor_call(struct supervisor_link *supervisor, struct supervisor_call *call, struct err *e)
{
    if (call->request.type == REQUEST_START && supervisor->killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    catch_up(supervisor, INT64_MAX);
    return send_request(supervisor, call, e) < 0 ? err_code(e)
                                                 : await_reply(supervisor, INT64_MAX, call, e);
}

int supervisor_adopt(struct supervisor_link *supervisor, int pidfd, struct err *e)
{
    const struct launcher_request message = {.type = LAUNCHER_ADOPT, .slot = supervisor->slot};
    return tell_launcher(supervisor->launcher, message, pidfd, e);
}

void supervisor_measure(struct supervisor_link *supervisor)
{
    struct err e;
    const struct supervisor_call call = {.request.type = REQUEST_MEASURE};
    if (catch_up(supervisor, 0) && send_request(supervisor, &call, &e) == 0)
        catch_up(supervisor, clock_steady_ms() + MEASURE_WAIT_MS);
}

void supervisor_kill(struct supervisor_link *supervisor)
{
    supervisor->killed = true;
    shutdown(supervisor->watchdog, SHUT_WR);
}

bool supervisor_take_crash(struct supervisor_link *supervisor, struct err *e)
{
    struct supervisor_reply report;
    if (recv(supervisor->watchdog, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        return false;
    err_describe(e, report.code, NULL, "%.*s", (int)sizeof report.text, report.text);
    return true;
}

int supervisor_ask(struct supervisor_link *supervisor, enum request_type type, struct err *e)
{
    return supervisor_call(supervisor, &(struct supervisor_call){.request.type = type}, e);
}

void supervisor_log_console(struct supervisor_link *supervisor, const char *hostname)
{
    char bytes[CONSOLE_LOG_BYTES], escaped[CONSOLE_LOG_BYTES];
    ssize_t length = read(supervisor->console, bytes, sizeof bytes);
    if (length > 0)
        log_info("the console of %s reports: %s", hostname,
                 text_escape(escaped, sizeof escaped, bytes, (size_t)length));
}

/* A supervisor's last reply says that it has cleared everything itself. */
static bool await_final_reply(struct supervisor_link *supervisor)
{
    struct err e;
    catch_up(supervisor, INT64_MAX);
    /* A spare does not say that it is busy, so it gets as long as it had to prepare. */
    expect_reply(supervisor,
                 supervisor->asked == REQUEST_PREPARE ? REQUEST_PREPARE : REQUEST_REWIND);
    return shutdown(supervisor->socket, SHUT_WR) == 0 &&
           await_reply(supervisor, INT64_MAX, NULL, &e) == 0;
}

/* A supervisor's descriptors close when it dies, and a sweep passes over one that still has them.
 */
static int sweep_after(struct supervisor_link *supervisor, struct err *e)
{
    int64_t silence_ms = supervisor->launcher->silence_ms;
    if (supervisor->watchdog >= 0)
        io_wait(supervisor->watchdog, POLLRDHUP, clock_steady_ms() + silence_ms);
    AUTO_FD int sweeper = ask_for_child(supervisor->launcher, LAUNCHER_SWEEP, e);
    return sweeper < 0 ? sweeper : await_launcher(sweeper, 2 * silence_ms, NULL, e);
}

void supervisor_close(struct supervisor_link *supervisor)
{
    struct err e;
    if (supervisor->socket >= 0 && !await_final_reply(supervisor) &&
        sweep_after(supervisor, &e) < 0)
        log_warning("part of a machine is left until the next start: %s", e.text);
    fd_drop(&supervisor->socket);
    fd_drop(&supervisor->console);
    fd_drop(&supervisor->watchdog);
    fd_drop(&supervisor->pidfd);
}

bool link_is_up(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) <= 0;
}
