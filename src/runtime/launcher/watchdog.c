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

static void *watch(void *argument)
{
    struct watchdog *w = argument;
    for (;;) {
        int64_t deadline = w->killed ? 0 : *w->launcher->deadline;
        int64_t left = MAX(0, deadline - clock_steady_ms());
        struct pollfd watched[] = {{.fd = w->killed ? -1 : w->socket, .events = POLLIN},
                                   {.fd = w->timer, .events = POLLIN}};
        bool expired = deadline != 0 && left == 0;
        poll(watched, COUNT_OF(watched), deadline ? (int)MIN(left, MINUTE_MS) : -1);
        if (expired)
            w->lease_expired = true;
        if (expired || watched[0].revents)
            kill_guest(w);
        if (watched[1].revents)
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
