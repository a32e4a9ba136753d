/*
 * process.h: a command, as envd's clients see it: a process id, and a stream of events.
 *
 * Trust: the id is the host's, and lies above any that Linux gives out, so a program in the guest
 *        that uses it reaches no other process. The host words how a command ended; only its exit
 *        code is the guest's.
 */
#pragma once

#include "api/e2b/address.h"
#include "guest/command_numbers.h"

#define FIRST_PID (UINT32_C(1) << 22)

/* It starts as zeros. */
struct e2b_process {
    struct live_session *session;
    struct command_view *view;
    uint32_t pid;
};

void e2b_process_release(struct e2b_process *process);
#define AUTO_PROCESS AUTO(e2b_process_release)

/* Holds the process that a selector such as {"pid": 7} names. It may have ended a moment ago. */
int e2b_process_find(struct request *request, const json_t *selector, struct e2b_process *out,
                     struct err *e);
/* The same for one that runs, whose stream is then command_stream(out->view). */
int e2b_process_find_running(struct request *request, const json_t *selector,
                             struct e2b_process *out, struct err *e);

/* Replies with the process's events, from the view's position on. Takes the hold. */
int e2b_process_reply_events(struct request *request, struct e2b_process *process,
                             int64_t timeout_ms, struct err *e);
