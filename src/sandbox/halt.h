/*
 * halt.h: ends a guest on time, whoever holds its sandbox's gate.
 *
 * A stop has two halves. Halting ends the guest's processes, and so what the session costs; it
 * needs no gate. Saving the disk and ending the row (stop.h) follows when the gate is free.
 *
 * Trust:   a guest can make a halt come sooner by answering, and never later than its `kill_at`.
 * Threads: any holder of the session may call these. Only halt_guest waits.
 */
#pragma once

#include "sandbox/live.h"

/* How long a guest with its own kernel has to write everything out, once it must end. */
#define HALT_GRACE_MS 1500

/*
 * From now on the session takes no calls, and its guest is to be killed at `kill_at`, on the
 * steady clock. The first reason and the earliest time stand.
 */
void halt_request(struct live_session *live, const char *reason, int64_t kill_at);
/* Requests a halt if the session's deadline has passed. */
void halt_if_timed_out(struct live_session *live);
/* Moves the deadline by `duration`, which may be negative. False if it is too late for that. */
bool halt_postpone(struct live_session *live, int64_t duration);

/* Ends its commands, lets a VM write everything out if `flush` is set, and kills it. */
void halt_guest(struct live_session *live, bool flush);
/* Kills it if its time has come, for when no thread has got round to halt_guest. */
void halt_if_overdue(struct live_session *live);
