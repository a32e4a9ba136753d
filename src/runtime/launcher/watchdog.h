/*
 * watchdog.h: a supervisor's second thread, for what cannot wait until a slow request has ended.
 *
 * A freeze or a mount can hold the supervisor's main thread in the kernel for minutes. Meanwhile
 * this thread kills the guest if the daemon asks, if its lease runs out, or if its time comes while
 * there is no daemon. It also tells the daemon that the supervisor is still at work, so that a busy
 * supervisor can be told from a stopped one.
 *
 * Threads: it takes no lock but its own and never logs, so the main thread may go on forking.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/launcher/launcher.h"

struct watchdog {
    const struct launcher *launcher;
    int requests; /* the supervisor's socket, to which it only writes */
    /*
     * The daemon shuts down its end to have the guest killed. A message on it is the steady-clock
     * time at which the guest must end if no daemon is there by then.
     */
    int socket;
    int timer;
    pthread_mutex_t mutex;
    int guest; /* a pidfd, under the mutex */
    atomic_bool killed, lease_expired;
    _Atomic int64_t unattended_ms; /* how long the machine outlives its daemon */
};

#define NO_WATCHDOG ((struct watchdog){.socket = -1, .timer = -1, .guest = -1})

/* Makes the socket and returns the daemon's end of it, or a negative errno. */
int watchdog_open(struct watchdog *w, const struct launcher *launcher, int requests, struct err *e);
/* Starts the thread, which runs until the supervisor exits. A spare has no need of one. */
int watchdog_start(struct watchdog *w, struct err *e);
/* Names the process to kill. The pidfd stays the caller's. */
int watchdog_watch(struct watchdog *w, int pidfd, struct err *e);
void watchdog_set_busy(struct watchdog *w, bool busy);
/* Tells the daemon that the VMM has ended abnormally, and not at our wish. */
void watchdog_report_crash(struct watchdog *w, const struct err *cause);
