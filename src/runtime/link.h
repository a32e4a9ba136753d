/*
 * link.h: the daemon's end of the launcher and of its supervisors.
 *
 * Every wait has a deadline. A supervisor says several times a second that it is still working on a
 * request. One that falls silent, or overruns the request's own timeout, is killed by the launcher,
 * and its machine ends with it.
 *
 * Threads: one at a time for each supervisor, except for the calls that never block.
 */
#pragma once

#include <stdatomic.h>

#include "base/message.h"
#include "base/process.h"
#include "runtime/protocol.h"

struct launcher_link {
    struct process process;
    int socket;
    int64_t silence_ms; /* how long the launcher or a supervisor may say nothing when it is asked */
};

/* Returns once the launcher has cleared this data directory's leftovers. */
int launcher_start(const struct launcher_setup *setup, const struct message_fds *fds,
                   struct launcher_link *out, struct err *e);
/* Takes a launcher that another process has started. */
struct launcher_link launcher_inherit(struct process process, int socket);
void launcher_stop(struct launcher_link *launcher);

/* Sends a request that brings a socket, and returns the other end of that. */
int launcher_ask(const struct launcher_link *launcher, enum launcher_request_type type,
                 struct err *e);
/* Waits for a reply on such a socket. `fds` is the caller's to close. */
int launcher_await(const struct launcher_link *launcher, int socket, struct message_fds *fds,
                   struct err *e);

struct supervisor_link {
    const struct launcher_link *launcher;
    int socket;
    int console; /* what the guest and its runtime have printed */
    int watchdog, pidfd;
    uint32_t slot;
    atomic_bool killed;
    /* The last request's reply comes before any other, even if its caller has stopped waiting. */
    bool reply_pending;
    enum request_type asked;
    int64_t asked_at, heard_at;
    struct machine_usage usage; /* from the last reply that had it */
};

#define NO_SUPERVISOR                                                                              \
    ((struct supervisor_link){.socket = -1, .console = -1, .watchdog = -1, .pidfd = -1})

struct supervisor_call {
    struct supervisor_request request;
    const struct buf *payload; /* follows the request */
    const struct message_fds *fds;
    size_t wanted_fds; /* or ANY_NUMBER_OF_FDS */
    struct supervisor_reply reply;
    struct message_fds received; /* the caller's to close */
};

#define ANY_NUMBER_OF_FDS SIZE_MAX

/* Gives a prepared machine that belongs to no sandbox yet. */
int supervisor_open(const struct launcher_link *launcher, struct supervisor_link *out,
                    struct err *e);
/*
 * Takes a connection and a pidfd from LAUNCHER_LIST. A supervisor that does not greet us in time,
 * or is of another version, is killed. Call supervisor_close after a failure too.
 */
int supervisor_meet(const struct launcher_link *launcher, struct message_fds *listed,
                    struct supervisor_link *out, struct err *e);
int supervisor_call(struct supervisor_link *link, struct supervisor_call *call, struct err *e);
/* Makes a request that has no arguments and no results. */
int supervisor_ask(struct supervisor_link *link, enum request_type type, struct err *e);
/* Has a disk server moved into the machine's limits, and does not wait for that. */
int supervisor_adopt(struct supervisor_link *link, int pidfd, struct err *e);
/* Brings `usage` up to date, unless the supervisor is busy or slow to reply. */
void supervisor_measure(struct supervisor_link *link);
/* Has the guest killed, and makes a REQUEST_START fail with -ECANCELED. It never blocks. */
void supervisor_kill(struct supervisor_link *link);
/* Says when the guest must end if no daemon is there by then. It never blocks. */
void supervisor_end_unattended_at(struct supervisor_link *link, int64_t steady_ms);
/* Returns true, once for each crash of the VMM, with the cause in `e`. It never blocks. */
bool supervisor_take_crash(struct supervisor_link *link, struct err *e);
/* Logs, escaped, the start of whatever the console holds. */
void supervisor_log_console(struct supervisor_link *link, const char *hostname);
/* Returns when everything of the machine is gone. */
void supervisor_close(struct supervisor_link *link);

/* Whether the process at the other end of a socket is still there. */
bool link_is_up(int socket);
