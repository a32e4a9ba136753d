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
/* A freeze may have gigabytes to write first, and a start or a compare may wait for the store. */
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
    if (fds->count != call->wanted_fds && call->wanted_fds != ANY_NUMBER_OF_FDS)
        return err_set(e, -EPROTO, "the launcher is of another build than the daemon");
    call->reply = *reply;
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

struct launcher_link launcher_inherit(struct process process, int socket)
{
    return (struct launcher_link){process, socket, SILENCE_TIMEOUT_MS};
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

int launcher_ask(const struct launcher_link *launcher, enum launcher_request_type type,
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

int launcher_await(const struct launcher_link *launcher, int socket, struct message_fds *fds,
                   struct err *e)
{
    struct supervisor_call call = {.wanted_fds = ANY_NUMBER_OF_FDS};
    int result = await_launcher(socket, REQUEST_TIMEOUT_MS, &call, e);
    *fds = call.received;
    return result;
}

/* Kills a stuck supervisor. Later calls fail at once, so none can receive its late reply. */
static int abandon(struct supervisor_link *link, struct err *e)
{
    log_error("killing a machine whose supervisor does not answer");
    link->reply_pending = false;
    shutdown(link->socket, SHUT_RDWR);
    tell_launcher(link->launcher, (struct launcher_request){.type = LAUNCHER_KILL}, link->pidfd, e);
    return err_set(e, -ETIMEDOUT, "the machine's supervisor does not answer");
}

static int64_t timeout_of(enum request_type type)
{
    bool waits_for_disk =
        type == REQUEST_START || type == REQUEST_FREEZE || type == REQUEST_COMPARE;
    return waits_for_disk ? DISK_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
}

/* Returns the time at which a supervisor that has not replied counts as stuck. */
static int64_t stuck_at(const struct supervisor_link *link)
{
    int64_t overrun_at = link->asked_at + timeout_of(link->asked);
    /* The watchdog, which sends the busy notices, starts only when the machine is reserved. */
    if (link->asked == REQUEST_PREPARE)
        return overrun_at;
    return MIN(overrun_at, link->heard_at + link->launcher->silence_ms);
}

static void expect_reply(struct supervisor_link *link, enum request_type type)
{
    link->reply_pending = true;
    link->asked = type;
    link->asked_at = link->heard_at = clock_steady_ms();
}

/*
 * Waits for the reply to the last request. If `leave_at` passes first, or the machine is killed
 * while `call` starts it, the reply stays pending and the supervisor goes on with it.
 */
static int await_reply(struct supervisor_link *link, int64_t leave_at, struct supervisor_call *call,
                       struct err *e)
{
    for (;;) {
        struct supervisor_reply reply = {0};
        AUTO(message_fds_close) struct message_fds fds = {0};
        if (call && link->asked == REQUEST_START && link->killed)
            return err_set(e, -ECANCELED, "the machine was killed");
        if (io_wait(link->socket, POLLIN, MIN(leave_at, stuck_at(link))) < 0)
            return clock_steady_ms() < stuck_at(link) ? err_sys(e, "waiting for a supervisor")
                                                      : abandon(link, e);
        ssize_t length = message_receive(link->socket, &reply, sizeof reply, &fds, e);
        link->heard_at = clock_steady_ms();
        link->reply_pending = length >= 0 && reply.busy;
        if (length < 0)
            return err_wrap(e, "hearing from the launcher");
        if (reply.busy)
            continue;
        link->slot = reply.slot;
        if (reply.code == 0 && (link->asked == REQUEST_MEASURE || link->asked == REQUEST_HALT))
            link->usage = reply.usage;
        return accept_reply(&reply, &fds, call, e);
    }
}

/* Returns whether the supervisor is ready for another request. */
static bool catch_up(struct supervisor_link *link, int64_t leave_at)
{
    struct err ignored;
    if (link->reply_pending)
        await_reply(link, leave_at, NULL, &ignored);
    return !link->reply_pending;
}

static int connect_and_prepare(struct supervisor_link *link, struct err *e)
{
    struct supervisor_call first_reply = {.wanted_fds = 1};
    struct supervisor_call prepare = {.request.type = REQUEST_PREPARE, .wanted_fds = 2};
    AUTO_FD int socket = launcher_ask(link->launcher, LAUNCHER_FORK_SUPERVISOR, e);
    if (socket < 0 || await_launcher(socket, link->launcher->silence_ms, &first_reply, e) < 0)
        return err_code(e);
    link->socket = fd_take(&socket);
    link->pidfd = first_reply.received.fd[0];
    if (supervisor_call(link, &prepare, e) < 0)
        return err_code(e);
    link->console = prepare.received.fd[0];
    link->watchdog = prepare.received.fd[1];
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

int supervisor_meet(const struct launcher_link *launcher, struct message_fds *listed,
                    struct supervisor_link *out, struct err *e)
{
    uint32_t version;
    *out = NO_SUPERVISOR;
    out->launcher = launcher;
    out->socket = fd_take(&listed->fd[0]);
    out->pidfd = fd_take(&listed->fd[1]);
    /* It may first have to finish a request of the last daemon's. */
    if (io_wait(out->socket, POLLIN, clock_steady_ms() + REQUEST_TIMEOUT_MS) < 0)
        return abandon(out, e);
    if (message_receive(out->socket, &version, sizeof version, NULL, e) < 0)
        return err_wrap(e, "hearing from a supervisor");
    if (version == LAUNCHER_VERSION)
        return 0;
    abandon(out, e);
    return err_set(e, -EPROTO, "its supervisor speaks version %u, and we speak %d", version,
                   LAUNCHER_VERSION);
}

/* At most one request is in the socket at a time, so sending does not block. */
static int send_request(struct supervisor_link *link, const struct supervisor_call *call,
                        struct err *e)
{
    AUTO_BUF struct buf message = {0};
    buf_add(&message, &call->request, sizeof call->request);
    if (call->payload)
        buf_add(&message, call->payload->bytes, call->payload->length);
    if (buf_check(&message, e) < 0 ||
        message_send(link->socket, message.bytes, message.length, call->fds, e) < 0)
        return err_wrap(e, "reaching the machine's supervisor");
    expect_reply(link, call->request.type);
    return 0;
}

int supervisor_call(struct supervisor_link *link, struct supervisor_call *call, struct err *e)
{
    if (call->request.type == REQUEST_START && link->killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    catch_up(link, INT64_MAX);
    return send_request(link, call, e) < 0 ? err_code(e) : await_reply(link, INT64_MAX, call, e);
}

int supervisor_adopt(struct supervisor_link *link, int pidfd, struct err *e)
{
    const struct launcher_request message = {.type = LAUNCHER_ADOPT, .slot = link->slot};
    return tell_launcher(link->launcher, message, pidfd, e);
}

void supervisor_measure(struct supervisor_link *link)
{
    struct err e;
    const struct supervisor_call call = {.request.type = REQUEST_MEASURE};
    if (catch_up(link, 0) && send_request(link, &call, &e) == 0)
        catch_up(link, clock_steady_ms() + MEASURE_WAIT_MS);
}

void supervisor_kill(struct supervisor_link *link)
{
    link->killed = true;
    shutdown(link->watchdog, SHUT_WR);
}

void supervisor_end_unattended_at(struct supervisor_link *link, int64_t steady_ms)
{
    send(link->watchdog, &steady_ms, sizeof steady_ms, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool supervisor_take_crash(struct supervisor_link *link, struct err *e)
{
    struct supervisor_reply report;
    if (recv(link->watchdog, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        return false;
    err_describe(e, report.code, NOT_REFUSED, "%.*s", (int)sizeof report.text, report.text);
    return true;
}

int supervisor_ask(struct supervisor_link *link, enum request_type type, struct err *e)
{
    return supervisor_call(link, &(struct supervisor_call){.request.type = type}, e);
}

void supervisor_log_console(struct supervisor_link *link, const char *hostname)
{
    char bytes[CONSOLE_LOG_BYTES], escaped[CONSOLE_LOG_BYTES];
    ssize_t length = read(link->console, bytes, sizeof bytes);
    if (length > 0)
        log_info("the console of %s reports: %s", hostname,
                 text_escape(escaped, sizeof escaped, bytes, (size_t)length));
}

/* A supervisor's final reply says that it has removed everything itself. */
static bool await_final_reply(struct supervisor_link *link)
{
    struct err e;
    catch_up(link, INT64_MAX);
    bool is_spare = link->asked == REQUEST_PREPARE;
    if (send_request(link, &(struct supervisor_call){.request.type = REQUEST_END}, &e) < 0)
        return false;
    /* A spare sends no busy notices, so it gets as long as it had to prepare. */
    if (is_spare)
        expect_reply(link, REQUEST_PREPARE);
    return await_reply(link, INT64_MAX, NULL, &e) == 0;
}

/* A sweep skips a supervisor that is still alive, so this first waits for its socket to close. */
static int sweep_after(struct supervisor_link *link, struct err *e)
{
    int64_t silence_ms = link->launcher->silence_ms;
    if (link->watchdog >= 0)
        io_wait(link->watchdog, POLLRDHUP, clock_steady_ms() + silence_ms);
    else if (link->pidfd >= 0)
        io_wait(link->pidfd, POLLIN, clock_steady_ms() + SECOND_MS);
    AUTO_FD int sweeper = launcher_ask(link->launcher, LAUNCHER_SWEEP, e);
    return sweeper < 0 ? sweeper : await_launcher(sweeper, 2 * silence_ms, NULL, e);
}

void supervisor_close(struct supervisor_link *link)
{
    struct err e;
    if (link->socket >= 0 && !await_final_reply(link) && sweep_after(link, &e) < 0)
        log_warning("part of a machine is left until the next start: %s", e.text);
    fd_drop(&link->socket);
    fd_drop(&link->console);
    fd_drop(&link->watchdog);
    fd_drop(&link->pidfd);
}

bool link_is_up(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) <= 0;
}
