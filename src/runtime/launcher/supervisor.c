#include "runtime/launcher/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/io.h"

#define BUSY_NOTICE_NS (250 * 1000 * 1000)

int supervisor_open(struct supervisor *s, const struct launcher *launcher, int requests,
                    struct err *e)
{
    int ends[2];
    s->launcher = launcher;
    s->requests = requests;
    pthread_mutex_init(&s->mutex, NULL);
    s->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (s->timer < 0)
        return err_sys(e, "making the keeper's timer");
    if (message_pair(ends, e) < 0)
        return err_code(e);
    s->socket = ends[0];
    return ends[1];
}

/* The kernel kills the rest of a container together with its process 1. */
static void kill_guest(struct supervisor *s)
{
    LOCKED(&s->mutex);
    s->killed = true;
    if (s->guest >= 0)
        syscall(SYS_pidfd_send_signal, s->guest, SIGKILL, NULL, 0);
}

/* A daemon that does not read has enough of these waiting, so a full socket drops the notice. */
static void send_busy_notice(struct supervisor *s)
{
    uint64_t expirations;
    const struct keeper_reply notice = {.busy = true};
    if (io_read(s->timer, &expirations, sizeof expirations) == 0)
        send(s->requests, &notice, sizeof notice, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void *supervise(void *argument)
{
    struct supervisor *s = argument;
    for (;;) {
        int64_t deadline = s->killed ? 0 : *s->launcher->deadline;
        int64_t left = MAX(0, deadline - clock_steady_ms());
        struct pollfd watched[] = {{.fd = s->killed ? -1 : s->socket, .events = POLLIN},
                                   {.fd = s->timer, .events = POLLIN}};
        bool expired = deadline != 0 && left == 0;
        poll(watched, COUNT_OF(watched), deadline ? (int)MIN(left, MINUTE_MS) : -1);
        if (expired)
            s->lease_expired = true;
        if (expired || watched[0].revents)
            kill_guest(s);
        if (watched[1].revents)
            send_busy_notice(s);
    }
    return NULL;
}

int supervisor_start(struct supervisor *s, struct err *e)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, supervise, s)))
        return err_sys(e, "starting the keeper's supervisor");
    pthread_detach(thread);
    return 0;
}

int supervisor_watch(struct supervisor *s, int pidfd, struct err *e)
{
    LOCKED(&s->mutex);
    if (s->killed)
        return err_set(e, -ECANCELED, "the machine was killed");
    fd_drop(&s->guest);
    s->guest = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
    return s->guest < 0 ? err_sys(e, "watching the guest") : 0;
}

void supervisor_set_busy(struct supervisor *s, bool busy)
{
    const struct timespec every = {.tv_nsec = busy ? BUSY_NOTICE_NS : 0};
    if (s->timer >= 0)
        timerfd_settime(s->timer, 0, &(struct itimerspec){every, every}, NULL);
}

void supervisor_report_crash(struct supervisor *s, struct crash_report report)
{
    send(s->socket, &report, sizeof report, MSG_DONTWAIT | MSG_NOSIGNAL);
}
