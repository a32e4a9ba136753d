/* link.h: the daemon's end of the launcher and of its keepers. One thread at a time per keeper. */
#pragma once

#include "base/message.h"
#include "base/process.h"
#include "runtime/protocol.h"

struct launcher_link {
    struct process process;
    int socket;
};

/* Returns once the launcher has cleared this data directory's leftovers. */
int launcher_start(const struct launcher_setup *setup, const struct message_fds *fds,
                   struct launcher_link *out, struct err *e);
void launcher_stop(struct launcher_link *launcher);

struct keeper_link {
    const struct launcher_link *launcher;
    int socket;
    int console; /* the guest's and the runtime's last words */
};

#define NO_KEEPER ((struct keeper_link){.socket = -1, .console = -1})

struct keeper_call {
    struct keeper_request request;
    const struct buf *payload; /* follows the request */
    const struct message_fds *fds;
    size_t wanted_fds;
    struct message_fds received; /* the caller's to close */
    struct machine_usage usage;
};

/* Gives a prepared machine that belongs to no sandbox yet. */
int keeper_open(const struct launcher_link *launcher, struct keeper_link *out, struct err *e);
int keeper_call(struct keeper_link *keeper, struct keeper_call *call, struct err *e);
/* For a request with no arguments and no results. */
int keeper_ask(struct keeper_link *keeper, enum request_type type, struct err *e);
/* Logs, escaped, the start of whatever the console holds. */
void keeper_log_console(struct keeper_link *keeper, const char *hostname);
/* Returns when everything of the machine is gone. */
void keeper_close(struct keeper_link *keeper);

/* Whether the process at the other end of a socket is still there. */
bool link_is_up(int socket);
