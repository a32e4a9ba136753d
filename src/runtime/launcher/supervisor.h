/*
 * supervisor.h: a keeper's second thread, for what cannot wait until a slow request has ended.
 *
 * A freeze or a mount can hold the keeper's main thread in the kernel for minutes. Meanwhile this
 * thread kills the guest if the daemon asks or its lease runs out, and tells the daemon that the
 * keeper is still at work, so that a busy keeper can be told from a stopped one.
 *
 * Threads: it takes no lock but its own and never logs, so the main thread may go on forking.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/launcher/launcher.h"

struct supervisor {
    const struct launcher *launcher;
    int requests; /* the keeper's socket, to which it only writes */
    int socket;   /* the daemon shuts down its end to have the guest killed */
    int timer;
    pthread_mutex_t mutex;
    int guest; /* a pidfd, under the mutex */
    atomic_bool killed, lease_expired;
};

#define NO_SUPERVISOR ((struct supervisor){.socket = -1, .timer = -1, .guest = -1})

/* Makes the socket and returns the daemon's end of it, or a negative errno. */
int supervisor_open(struct supervisor *s, const struct launcher *launcher, int requests,
                    struct err *e);
/* Starts the thread, which runs until the keeper exits. A spare has no need of one. */
int supervisor_start(struct supervisor *s, struct err *e);
/* Names the process to kill. The pidfd stays the caller's. */
int supervisor_watch(struct supervisor *s, int pidfd, struct err *e);
void supervisor_set_busy(struct supervisor *s, bool busy);
void supervisor_report_crash(struct supervisor *s, struct crash_report report);
