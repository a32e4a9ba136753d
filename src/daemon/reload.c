/* The running daemon's part in a reload: it has one prepared, drains its listeners, and execs. */
#include "daemon/reload.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/handover.h"
#include "daemon/signals.h"
#include "daemon/systemd.h"
#include "project/activity.h"

enum {
    PREPARE_TIMEOUT_MS = MINUTE_MS,
    TRIAL_TIMEOUT_MS = 10 * SECOND_MS,
    LONG_REQUESTS_TIMEOUT_MS = MINUTE_MS,
    CONNECTIONS_TIMEOUT_MS = SECOND_MS,
    REQUESTS_TIMEOUT_MS = 10 * SECOND_MS,
    /* A connection that was being accepted as the listeners stopped is counted by this time. */
    ACCEPT_SETTLE_MS = 50,
    POLL_MS = 10,
};

static int check_not_stopping(struct err *e)
{
    return signals_ask_to_stop() ? err_set(e, -ECANCELED, "the daemon is asked to stop") : 0;
}

static int send_terms(const struct daemon *daemon, int socket, struct err *e)
{
    AUTO_JSON json_t *terms = handover_terms(daemon, runtime_traits(daemon->service.runtime)->name);
    AUTO_BUF struct buf text = {0};
    json_append(&text, terms);
    if (buf_check(&text, e) < 0)
        return err_code(e);
    /* If the preparer has gone already, its reply or its silence says why. */
    int result = message_send(socket, text.bytes, text.length, NULL, e);
    return result == -EPIPE || result == -ECONNRESET ? 0 : result;
}

static int await_preparer(const char *path, int socket, struct err *e)
{
    int64_t deadline = clock_steady_ms() + PREPARE_TIMEOUT_MS;
    while (io_wait(socket, POLLIN, clock_steady_ms() + POLL_MS) < 0) {
        if (check_not_stopping(e) < 0)
            return err_code(e);
        if (clock_steady_ms() >= deadline)
            return err_set(e, -ETIMEDOUT, "%s has not answered for a minute", path);
    }
    return 0;
}

static int prepare(const struct daemon *daemon, struct message_fds *prepared, struct err *e)
{
    char reply[sizeof e->text];
    const char *path = daemon->preparer.path;
    AUTO_FD int socket = runtime_run_command(daemon->service.runtime, e);
    if (socket < 0 || send_terms(daemon, socket, e) < 0 || await_preparer(path, socket, e) < 0)
        return err_code(e);
    ssize_t length = message_receive(socket, reply, sizeof reply, prepared, e);
    if (length < 0)
        return err_set(e, -ECHILD, "%s could not be run, or ended without an answer", path);
    return prepared->count == PREPARED_COUNT ? 0 : err_set(e, -EINVAL, "%.*s", (int)length, reply);
}

/* The preparer may have run as root, which does not show that our own user can run the program. */
static int try_program(const struct daemon *daemon, int program_fd, struct err *e)
{
    const char *path = daemon->preparer.path;
    const struct process_spec spec = {.argv = (const char *const[]){path, "--version", NULL},
                                      .program_fd = program_fd,
                                      .fds = (const int[]){-1, -1, STDERR_FILENO},
                                      .fd_count = 3};
    int status = process_run(&spec, clock_steady_ms() + TRIAL_TIMEOUT_MS, e);
    if (status > 0)
        (void)err_set(e, -ENOEXEC, "%s ended with status %d", path, status);
    return status == 0 ? 0 : err_wrap(e, "as the daemon's user");
}

enum load_part { LONG_REQUESTS, CONNECTIONS, REQUESTS };

/* Returns how many there still are, once that is none, time is up, or the daemon has to stop. */
static unsigned await_none(struct listeners *listeners, enum load_part part, int64_t timeout_ms)
{
    for (int64_t deadline = clock_steady_ms() + timeout_ms;; clock_sleep_ms(POLL_MS)) {
        const struct server_load load = listeners_load(listeners);
        const unsigned counts[] = {[LONG_REQUESTS] = load.long_requests,
                                   [CONNECTIONS] = load.connections,
                                   [REQUESTS] = load.requests};
        if (counts[part] == 0 || clock_steady_ms() >= deadline || signals_ask_to_stop())
            return counts[part];
    }
}

/* From here on there is no way back to serving. */
static void drain(struct daemon *daemon)
{
    struct err e;
    listeners_stop_accepting(daemon->listeners);
    clock_sleep_ms(ACCEPT_SETTLE_MS);
    await_none(daemon->listeners, CONNECTIONS, CONNECTIONS_TIMEOUT_MS);
    listeners_refuse_requests(daemon->listeners);
    unsigned cut = await_none(daemon->listeners, REQUESTS, REQUESTS_TIMEOUT_MS);
    if (cut > 0 && !signals_ask_to_stop())
        log_warning("the reload cuts %u requests short", cut);
    if (activity_flush(&daemon->service, &e) < 0)
        log_error("writing the activity log: %s", e.text);
}

/* Returns the variable that names the successor's descriptors, and lets those outlive an exec. */
static char *bequeath(const struct daemon *daemon, const struct message_fds *prepared)
{
    int fds[HANDED_COUNT] = {[HANDED_DATA_DIR] = daemon->service.data_dir_fd,
                             [HANDED_LOCK] = daemon->lock_fd,
                             [HANDED_STORE_DIR] = daemon->store_dir_fd,
                             [HANDED_SYSTEMD] = daemon->systemd_fd};
    listeners_lend(daemon->listeners, &fds[HANDED_LISTENERS]);
    memcpy(&fds[HANDED_PREPARED], prepared->fd, PREPARED_COUNT * sizeof *fds);
    struct buf variable = {0};
    buf_add_text(&variable, HANDOVER_VARIABLE "=");
    for (size_t i = 0; i < HANDED_COUNT; i++) {
        buf_format(&variable, "%d,", fds[i]);
        fcntl(fds[i], F_SETFD, 0);
    }
    return variable.failed ? NULL : variable.bytes;
}

/* Other threads are still running, so the environment is copied and not changed. */
static int exec_successor(const struct daemon *daemon, const struct message_fds *prepared,
                          struct err *e)
{
    AUTO(invocation_free) struct invocation successor = {0};
    AUTO_FREE char *variable = bequeath(daemon, prepared);
    size_t count = 0;
    while (environ[count])
        count++;
    AUTO_FREE char **env = calloc(count + 2, sizeof *env);
    if (!variable || !env)
        return err_no_memory(e);
    if (invocation_make(&daemon->options.call, NULL, &successor, e) < 0)
        return err_code(e);
    env[0] = variable;
    memcpy(env + 1, environ, count * sizeof *env);
    fexecve(prepared->fd[PREPARED_PROGRAM], (char *const *)successor.argv, env);
    return err_sys(e, "running %s", successor.path);
}

static int reload(struct daemon *daemon, struct err *e)
{
    AUTO(message_fds_close) struct message_fds prepared = {0};
    if (prepare(daemon, &prepared, e) < 0 ||
        try_program(daemon, prepared.fd[PREPARED_PROGRAM], e) < 0)
        return err_code(e);
    if (await_none(daemon->listeners, LONG_REQUESTS, 0) > 0)
        log_info("the reload waits for long requests to end, for up to a minute");
    await_none(daemon->listeners, LONG_REQUESTS, LONG_REQUESTS_TIMEOUT_MS);
    if (check_not_stopping(e) < 0)
        return err_code(e);
    drain(daemon);
    if (check_not_stopping(e) < 0)
        return err_code(e);
    exec_successor(daemon, &prepared, e);
    /* Ending as a crash does leaves the sandboxes running for the next daemon. */
    log_error("the reload has failed: %s", e->text);
    _exit(EXIT_FAILURE);
}

void reload_daemon(struct daemon *daemon)
{
    struct err e;
    char state[sizeof e.text + 64];
    log_info("reloading");
    systemd_notify(daemon->systemd_fd, SYSTEMD_RELOADING "\nSTATUS=");
    if (reload(daemon, &e) == -ECANCELED)
        return;
    log_error("the reload is refused, and the daemon goes on as it was: %s", e.text);
    TEXT_FORMAT(state, SYSTEMD_READY "\nSTATUS=The last reload was refused: %.*s",
                (int)strcspn(e.text, "\n"), e.text);
    systemd_notify(daemon->systemd_fd, state);
}
