/*
 * remote_command.h: runs a command in a sandbox as if it ran here.
 *
 * Its output becomes ours, our piped input becomes its, and signals are passed on: the first as
 * it is and the second as SIGKILL. A third ends this program.
 *
 * If the daemon goes away, a command that is known to have started is followed again from where its
 * output broke off. No command is ever started a second time.
 */
#pragma once

#include "client/client.h"

#define FLAG_WORKDIR FLAG("workdir", "DIR", .help = "run it in this directory", .letter = 'w')
#define FLAG_SUDO FLAG("sudo", .help = "run it as root")

/* Builds the request from the words after "--", --workdir and --sudo. */
int remote_command_read(const struct call *call, json_t **request, struct err *e);

/*
 * Returns the exit status that the guest reported, or a failure of ours. With --json the output
 * is held back, and printed inside the command's record.
 */
int remote_command_run(const struct call *call, struct client *client, const json_t *envelope,
                       json_t *request, struct err *e);

/* Starts the command with no input, and gives its record without waiting for it. */
int remote_command_detach(struct client *client, const char *session_id, json_t *request,
                          json_t **record, struct err *e);

/*
 * Prints the output of a command that has been started: all that there is so far, or with --follow
 * up to its end. It passes on no input and no signal. Returns an exit status of ours.
 */
int remote_command_replay(const struct call *call, struct client *client, const json_t *envelope,
                          json_t *record, struct err *e);

/* Runs the command with no input, and gives its record with the output inside. Thread-safe. */
int remote_command_collect(struct client *client, const char *session_id, json_t *request,
                           json_t **record, struct err *e);

struct command_watcher {
    void *state;
    void (*take)(void *state, bool is_stderr, const void *bytes, size_t length);
    /* This is called at least once a second. Its failure kills the command. */
    int (*tick)(void *state, struct err *e);
};

/* Runs the command with no input, gives the watcher its output, then its record. Thread-safe. */
int remote_command_watch(struct client *client, const char *session_id, json_t *request,
                         const struct command_watcher *watcher, json_t **record, struct err *e);

/* Does what remote_command_run does, for a clean run. `receipt` stays NULL unless the run ended. */
int remote_command_run_clean(const struct call *call, struct client *client, json_t *request,
                             json_t **receipt, struct err *e);
