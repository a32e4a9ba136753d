#include "runtime/launcher/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define BUSY_NOTICE_NS (250 * 1000 * 1000)

int watchdog_open(struct watchdog *w, const struct launcher *launcher, int requests, struct err *e)
{
    int ends[2];
    w->launcher = launcher;
    w->requests = requests;
    pthread_mutex_init(&w->mutex, NULL);
    w->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (w->timer < 0)
        return err_sys(e, "making the supervisor's timer");
    if (message_pair(ends, e) < 0)
        return err_code(e);
    w->socket = ends[0];
    return ends[1];
}

/* The kernel kills the rest of a container together with its process 1. */
static void kill_guest(struct watchdog *w)
{
    LOCKED(&w->mutex);
    w->killed = true;
    if (w->guest >= 0)
        syscall(SYS_pidfd_send_signal, w->guest, SIGKILL, NULL, 0);
}

/* A full socket drops the notice, since the daemon then has enough of them waiting. */
static void send_busy_notice(struct watchdog *w)
{
    uint64_t expirations;
    const struct supervisor_reply notice = {.busy = true};
    if (io_read(w->timer, &expirations, sizeof expirations) == 0)
        send(w->requests, &notice, sizeof notice, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Times on the steady clock, which count only while there is no daemon. */
struct absence {
    int64_t session_ends_at, wait_ends_at;
    bool has_begun;
};

/* Each daemon sends a message when it takes the machine over, so one also ends an absence. */
static void hear_daemon(struct watchdog *w, struct absence *absence)
{
    int64_t ends_at;
    if (recv(w->socket, &ends_at, sizeof ends_at, MSG_DONTWAIT) == sizeof ends_at)
        *absence = (struct absence){.session_ends_at = ends_at};
    else
        kill_guest(w);
}

static void *watch(void *argument)
{
    struct watchdog *w = argument;
    struct absence absence = {.session_ends_at = INT64_MAX};
    for (;;) {
        int64_t now = clock_steady_ms(), lease = *w->launcher->deadline;
        int64_t deadline = lease ? lease : INT64_MAX;
        if (!w->killed && now >= deadline)
            w->lease_expired = true;
        if (absence.has_begun)
            deadline = MIN(deadline, MIN(absence.session_ends_at, absence.wait_ends_at));
        if (!w->killed && now >= deadline)
            kill_guest(w);
        struct pollfd watched[] = {{.fd = absence.has_begun ? -1 : w->requests},
                                   {.fd = w->killed ? -1 : w->socket, .events = POLLIN},
                                   {.fd = w->timer, .events = POLLIN}};
        poll(watched, COUNT_OF(watched),
             w->killed || deadline == INT64_MAX ? -1 : (int)MIN(deadline - now, MINUTE_MS));
        if (watched[0].revents) {
            absence.has_begun = true;
            absence.wait_ends_at = clock_steady_ms() + w->unattended_ms;
        }
        if (watched[1].revents)
            hear_daemon(w, &absence);
        if (watched[2].revents)
            send_busy_notice(w);
    }
    return NULL;
}

int watchdog_start(struct watchdog *w, struct err *e)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, watch, w)))
        return err_sys(e, "starting the supervisor's watchdog");
    pthread_detach(thread);
    return 0;
}

int watchdog_watch(struct watchdog *w, int pidfd, struct err *e)
{
    LOCKED(&w->mutex);
    if (w->killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    fd_drop(&w->guest);
    w->guest = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
    return w->guest < 0 ? err_sys(e, "watching the guest") : 0;
}

void watchdog_set_busy(struct watchdog *w, bool busy)
{
    const struct timespec every = {.tv_nsec = busy ? BUSY_NOTICE_NS : 0};
    if (w->timer >= 0)
        timerfd_settime(w->timer, 0, &(struct itimerspec){every, every}, NULL);
}

void watchdog_report_crash(struct watchdog *w, const struct err *cause)
{
    struct supervisor_reply report = {.code = cause->code};
    TEXT_COPY(report.text, cause->text);
    send(w->socket, &report, sizeof report, MSG_DONTWAIT | MSG_NOSIGNAL);
}
