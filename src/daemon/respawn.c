#include "daemon/respawn.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/invocation.h"
#include "daemon/serve_options.h"
#include "daemon/signals.h"
#include "daemon/systemd.h"

/* The pause doubles with each daemon that does not last for the longest pause. */
enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 5 * SECOND_MS };

struct respawner {
    struct invocation invocation;
    int signal_fd, systemd_fd, messages_fd, daemons_fd;
    bool has_served, is_stopping;
    int64_t pause_ms;
};

static void respawner_close(struct respawner *respawner)
{
    invocation_free(&respawner->invocation);
    fd_drop(&respawner->signal_fd);
    fd_drop(&respawner->systemd_fd);
    fd_drop(&respawner->messages_fd);
    fd_drop(&respawner->daemons_fd);
}

static int respawner_open(struct respawner *respawner, struct err *e)
{
    int ends[2];
    const sigset_t signals = signals_of_daemon();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((respawner->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return err_sys(e, "watching for signals");
    if (message_pair(ends, e) < 0)
        return err_code(e);
    respawner->messages_fd = ends[0];
    respawner->daemons_fd = ends[1];
    respawner->systemd_fd = systemd_connect();
    return 0;
}

/* Unlike process_start, it leaves signals blocked, so that an early one waits for the daemon. */
static int start_daemon(const struct respawner *respawner, struct process *out, struct err *e)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? err_sys(e, "forking") : process_hold(pid, "the daemon", out, e);
    if (dup2(respawner->daemons_fd, RESPAWNER_SOCKET_FD) >= 0 &&
        fcntl(RESPAWNER_SOCKET_FD, F_SETFD, 0) == 0)
        execv(respawner->invocation.path, (char *const *)respawner->invocation.argv);
    log_error("starting %s: %m", respawner->invocation.path);
    _exit(EXIT_FAILURE);
}

static void pass_signals(struct respawner *respawner, pid_t daemon)
{
    struct signalfd_siginfo signal;
    while (read(respawner->signal_fd, &signal, sizeof signal) == sizeof signal) {
        respawner->is_stopping |= signal.ssi_signo != SIGHUP;
        kill(daemon, (int)signal.ssi_signo);
    }
}

/* systemd lets root name any process as the service's, so no other line of the daemon's passes. */
static void pass_message(struct respawner *respawner, char *state)
{
    AUTO_BUF struct buf passed = {0};
    for (const char *line; (line = strsep(&state, "\n"));) {
        bool is_ready = text_equal(line, SYSTEMD_READY), stops = text_equal(line, SYSTEMD_STOPPING);
        respawner->has_served |= is_ready;
        respawner->is_stopping |= stops;
        if (is_ready || stops || text_equal(line, SYSTEMD_RELOADING) ||
            (text_after(line, "STATUS=") && !strchr(line, '\r')))
            buf_format(&passed, "%s%s", passed.length ? "\n" : "", line);
    }
    if (passed.length)
        systemd_notify(respawner->systemd_fd, buf_text(&passed));
}

static void pass_messages(struct respawner *respawner)
{
    char state[1024];
    for (ssize_t length;
         (length = recv(respawner->messages_fd, state, sizeof state - 1, MSG_DONTWAIT)) > 0;) {
        state[length] = '\0';
        pass_message(respawner, state);
    }
}

/* Returns the daemon's exit status. */
static int run_daemon(struct respawner *respawner, struct err *e)
{
    struct process daemon = {0};
    if (start_daemon(respawner, &daemon, e) < 0)
        return err_code(e);
    struct pollfd watched[] = {{.fd = daemon.pidfd, .events = POLLIN},
                               {.fd = respawner->signal_fd, .events = POLLIN},
                               {.fd = respawner->messages_fd, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) {
        pass_signals(respawner, daemon.pid);
        pass_messages(respawner);
    }
    pass_messages(respawner);
    return process_wait(&daemon, PROCESS_NO_DEADLINE, e);
}

/* A first start that fails is for the operator to see, and a wrong setting will not mend itself. */
static bool is_crash(const struct respawner *respawner, int status)
{
    return respawner->has_served && !respawner->is_stopping && status != EXIT_SUCCESS &&
           status != EXIT_WRONG_CALL;
}

/* A signal ends the pause and goes to the next daemon, which can stop the sandboxes in order. */
static void pause_after_crash(struct respawner *respawner, int64_t lifetime_ms)
{
    respawner->pause_ms = lifetime_ms >= LONGEST_PAUSE_MS
                              ? FIRST_PAUSE_MS
                              : MIN(MAX(2 * respawner->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    io_wait(respawner->signal_fd, POLLIN, clock_steady_ms() + respawner->pause_ms);
}

int respawner_run(const struct call *call, struct err *e)
{
    char flag[64];
    AUTO(respawner_close)
    struct respawner respawner = {
        .signal_fd = -1, .systemd_fd = -1, .messages_fd = -1, .daemons_fd = -1};
    TEXT_FORMAT(flag, "--" RESPAWNED_FLAG "=%d", getpid());
    if (invocation_make(call, flag, &respawner.invocation, e) < 0 ||
        respawner_open(&respawner, e) < 0)
        return err_code(e);
    for (;;) {
        int64_t started_at = clock_steady_ms();
        int status = run_daemon(&respawner, e);
        if (!is_crash(&respawner, status))
            return status;
        if (status < 0)
            log_error("starting the daemon: %s", e->text);
        else
            log_error("the daemon ended with status %d, and is started again", status);
        pause_after_crash(&respawner, clock_steady_ms() - started_at);
    }
}

pid_t respawner_pid(const struct call *call)
{
    const char *text = call_value(call, RESPAWNED_FLAG);
    uint64_t pid = 0;
    return text && text_to_u64(text, &pid) && pid <= INT_MAX ? (pid_t)pid : 0;
}
