/*
 * halt.h: ends a guest on time, whoever holds its sandbox's lock.
 *
 * A stop has two halves. Halting ends the guest's processes, and so what the session costs; it
 * needs no lock. Saving the disk and ending the row (stop.h) follows when the lock is free.
 *
 * Trust:   a guest can make a halt come sooner by answering, and never later than its `kill_at`.
 * Threads: any holder of the session may call these. Only halt_guest waits.
 */
#pragma once

#include "base/clock.h"
#include "sandbox/live.h"

/* How long a guest has to flush its disks, once it must end. */
#define HALT_GRACE_MS 1500

/*
 * How much longer it has if its timeout is to pause it. Its processes are frozen for most of that.
 */
#define PAUSE_GRACE_MS (30 * SECOND_MS)

/*
 * From now on the session takes no calls, and its guest is to be killed at `kill_at`, on the
 * steady clock. The first reason and the earliest time stand.
 */
void halt_request(struct live_session *live, const char *reason, int64_t kill_at);
/* Requests a halt that leaves the guest its grace period, and time for a flush. */
void halt_in_good_order(struct live_session *live, const char *reason);
/* Does that to a session that is getting ready, whose start holds the lock that a stop needs. */
void halt_start_in_progress(struct service *service, const struct session_row *session,
                            const char *reason);
/* Requests a halt if the session's deadline has passed. */
void halt_if_timed_out(struct live_session *live);
/*
 * Whether the halt that was requested is to be a pause, which only the lock's holder can make. If
 * none has begun in good time, it becomes an ordinary halt, so that the guest can still flush.
 */
bool halt_is_pause(const struct live_session *live);
/* Moves the deadline by `duration`, which may be negative. Returns false if that is too late. */
bool halt_postpone(struct live_session *live, int64_t duration);

/* Gives the guest its grace period, ends its commands, lets it flush if asked to, and kills it. */
void halt_guest(struct live_session *live, bool flush);
/* Kills the guest if its time has come, in case no thread has called halt_guest yet. */
void halt_if_overdue(struct live_session *live);
