/*
 * signals.h: SIGTERM and SIGINT stop the daemon, and SIGHUP reloads it.
 *
 * All three stay blocked, also across an exec, so each waits until the main thread asks for it.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

static inline sigset_t signals_of_daemon(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    return signals;
}

static inline bool signals_ask_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}
