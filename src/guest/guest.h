/*
 * guest.h: the daemon's end of one sandbox's agent channel, as the lifecycle sees it.
 *
 * Trust:   assume that the tenant has replaced the agent. Nothing here returns a guest's value:
 *          a reply can end a wait that has a host deadline, and that is all.
 * Threads: safe to share. No call outlasts its deadline, or guest_close.
 */
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "base/message.h"

/* One project's allowance for command logs on this host, in bytes of the disk that they take. */
struct log_budget {
    _Atomic uint64_t used, limit;
};

struct guest_spec {
    int channel_fd; /* taken, even on failure */
    int log_dir_fd; /* this session's own directory; stays the caller's */
    struct log_budget *budget;
    const int *oom_counter; /* a descriptor that stays the caller's, or NULL; see oom_counter.h */
    const char *session_id;
    const char *user;  /* the default user, as an image names it: "", name, uid, or either:group */
    const char *cwd;   /* absolute; made for the default user if it is missing */
    const json_t *env; /* the image's, overlaid by the sandbox's */
    /*
     * Its commands get numbers that those of its sandbox's earlier guests are unlikely to have had.
     */
    bool has_fresh_numbers;
    bool no_sudo; /* refuse `sudo: true`, and run everything under no-new-privileges */
};

/* Refuses an argument or a variable that Linux would not pass to a program. Either may be NULL. */
int guest_check_strings(const json_t *args, const json_t *env, struct err *e);

/* These limit the variables of an image or a sandbox, which every command gets. */
enum { ENV_MAX_VARIABLES = 1024, ENV_MAX_BYTES = 256 * 1024 };
int guest_check_env(const json_t *env, struct err *e);

struct guest;

/* Waits up to `timeout_ms` for the agent. Its silence or its failure is a refusal. */
int guest_open(const struct guest_spec *spec, int64_t timeout_ms, struct guest **out,
               struct err *e);

/* Taking a channel up again. wire.h says how. */

/* Gives descriptors, the caller's to close, that another daemon needs for guest_take_over. */
int guest_lend(const struct guest *guest, struct message_fds *out, struct err *e);
/*
 * Goes on with the guest of a daemon that has died, and with its commands. It may take `fds`, and
 * waits for nothing. The user and the variables are the lender's, and not the spec's. So is the
 * channel, if the spec's is -1.
 */
int guest_take_over(const struct guest_spec *spec, struct message_fds *fds, int64_t timeout_ms,
                    struct guest **out, struct err *e);

/* The most that the arguments of a guest's running commands may take in a memory snapshot. */
#define GUEST_MAX_SAVED_FACTS (1 << 20)
#define GUEST_MAX_SAVED_BYTES (2 * GUEST_MAX_SAVED_FACTS)

/*
 * Asks the guest to freeze its processes. Then it leaves the channel alone, and appends the host's
 * own description of the commands. guest_release follows a failure too.
 *
 * Only the agent's answer shows that nothing is on its way in the channel. So if that is about to
 * be lost, no answer is a refusal. Otherwise the answer makes no difference.
 */
int guest_suspend(struct guest *guest, bool loses_channel, struct buf *commands, struct err *e);
/* Takes `new_channel`, unless that is -1, and goes on there from the same byte. */
void guest_release(struct guest *guest, int new_channel);
/*
 * Opens a guest that is restored from its memory, with what guest_suspend gave. Each command gets a
 * new log. The requests that renew the guest and let it go on are sent, so it may be unpaused next.
 */
int guest_restore(const struct guest_spec *spec, const struct buf *commands, const char *hostname,
                  int64_t timeout_ms, struct guest **out, struct err *e);
/* Waits for the agent of such a guest, as guest_open does. */
int guest_await_agent(struct guest *guest, int64_t timeout_ms, struct err *e);

/* A git repository or a tarball. Any text may be NULL. */
struct fetch_spec {
    bool is_git;
    const char *url, *revision, *username, *password;
    int64_t depth; /* 0: the whole history */
    bool with_submodules;
};

/* Asks the guest to clone or unpack it into the cwd. */
int guest_fetch(struct guest *guest, const struct fetch_spec *spec, int64_t timeout_ms,
                struct err *e);

/* Each command is a script for `sh -c`, a list of a program and its arguments, or NULL. */
struct startup_spec {
    json_t *start, *ready;
    int64_t timeout_ms;
    int64_t began_at; /* the timeout counts from this time of the steady clock */
};

/*
 * Starts `start` as a logged command, and repeats `ready` until it succeeds. If either does not
 * work out, it refuses as REFUSED_START_FAILED, with the end of their output.
 */
int guest_start_up(struct guest *guest, const struct startup_spec *spec, struct err *e);
/* Returns once something in the guest accepts a connection to the port, or at the deadline. */
void guest_await_port(struct guest *guest, uint16_t port, int64_t deadline);

/*
 * Asks the guest to trust a certificate authority, given as PEM, and with `on_disk` to add it to
 * its system's own list. It returns no outcome.
 */
void guest_trust(struct guest *guest, const json_t *authority, bool on_disk);

/* Asks a guest with its own kernel to write everything out. It returns no outcome. */
void guest_flush(struct guest *guest, int64_t timeout_ms);

/*
 * Begins a stop as guest_end_commands does, but has every process sent SIGTERM, and waits up to
 * `grace_ms` for them to end. A second caller only waits with the first.
 */
void guest_terminate(struct guest *guest, int64_t grace_ms);
/*
 * Ends the commands that still run, as terminated by "stop". From here on, a tenant's call that is
 * new or that fails is refused as REFUSED_SESSION_STOPPED.
 */
void guest_end_commands(struct guest *guest);
/* Asks a guest with its own kernel to end its processes and then write everything out. */
void guest_wind_down(struct guest *guest, int64_t timeout_ms);

/*
 * Makes every wait of the functions above end by `deadline` on the steady clock, those in progress
 * too. The earliest deadline given stands. It takes no lock, and does not close the channel.
 */
void guest_end_by(struct guest *guest, int64_t deadline);

/* Whether the channel is closed, by either end. If so, every call would fail. */
bool guest_is_gone(struct guest *guest);

/* Ends every wait and stream; later calls fail. The command logs stay readable. */
void guest_close(struct guest *guest);
/* Stores the events in a machine's network log, if any, and charges them to the budget. */
int guest_keep_network_log(struct guest *guest, int shared_fd, struct err *e);
/* Returns what this session has added to its budget. */
uint64_t guest_log_bytes(struct guest *guest);
/* Measures that in the directory of a session that crashed. Returns 0 for a negative descriptor. */
uint64_t guest_measure_logs(int log_dir_fd);
/* The bytes that the host has passed to and from the guest's ports, under earlier daemons too. */
void guest_port_bytes(struct guest *guest, int64_t *ingress, int64_t *egress);
/* No other thread may still be using the guest. */
void guest_free(struct guest *guest);
DEFINE_DROP(struct guest *, guest_free)
