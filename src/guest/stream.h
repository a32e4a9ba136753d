/*
 * stream.h: one task that the host has given a guest, such as a command, a file or a connection.
 *
 * Trust:   what comes back is hearsay, or ends a wait. A guest that breaks the protocol loses its
 *          channel, and all of that channel's streams then fail; nothing else is affected.
 * Threads: safe to share. Deadlines are on the steady clock; one in the past means "do not wait".
 * Errors:  -EAGAIN, without `e`, if the deadline came first. Others are refusals:
 *          REFUSED_GUEST_UNAVAILABLE, or the guest's error text under the task's reason.
 *          REFUSED_SESSION_STOPPED comes only once the host has begun to stop the session.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "guest/command_log.h"
#include "guest/wire.h"

struct task_spec {
    enum wire_kind kind;
    unsigned flags;
    uint16_t port, columns, rows;
    const char *program;      /* or the built-in */
    const json_t *args, *env; /* a list and an object of strings; either may be NULL */
    const char *cwd;          /* NULL, or relative to the session's */
    /* With a user, which is "" for the session's own, the task gets OPEN_FOR_USER. */
    const char *user;
    int64_t start_by;   /* 0: within the guest's timeout */
    bool for_lifecycle; /* guest_end_by shortens its waits */
    bool is_polled;     /* stream_poll will be used */

    enum refusal failure_reason; /* by default, a bad request */
    bool missing_file_is_not_found;

    /* A command's output goes to this log, and it runs on when nobody holds the stream. */
    struct command_log *log; /* taken, even on failure */
    const char *command_id;
    int64_t timeout_ms; /* from when the host sends it; 0: none */
};

struct stream;

/* Returns once the guest says that it has started, or once a command has timed out. */
int stream_open(struct guest *guest, const struct task_spec *spec, struct stream **out,
                struct err *e);
/* Opens a task and returns 0 once it has ended well, which it must by its `start_by`. */
int stream_run(struct guest *guest, const struct task_spec *spec, struct err *e);
/* Returns the stream of a command that still runs, or NULL. The caller closes it. */
struct stream *stream_find(struct guest *guest, const char *command_id);
/* Cancels the task, unless it is a command. */
void stream_close(struct stream *stream);
DEFINE_DROP(struct stream *, stream_close)
#define AUTO_STREAM AUTO(stream_close_drop)

/* Moves up to `most` bytes of output into `out`. Returns their count: 0 once it has ended well. */
ssize_t stream_read(struct stream *stream, struct hearsay *out, size_t most, int64_t deadline,
                    struct err *e);
/* Returns 0 once it has ended well. `exit_code` may be NULL. */
int stream_await_end(struct stream *stream, struct hearsay *exit_code, int64_t deadline,
                     struct err *e);

/* As an offset, this puts the bytes after whatever has been sent by then. */
#define STREAM_APPEND UINT64_MAX
/*
 * Sends all of `bytes`, which belong at `offset` in the input; those that were sent before are
 * skipped. `timeout_ms` bounds each wait for the guest to read. -EPIPE if it takes no more input.
 */
int stream_write(struct stream *stream, uint64_t offset, const void *bytes, size_t length,
                 int64_t timeout_ms, struct err *e);
/* Appends to the input all that another guest of the same tenant said. */
int stream_pass_on(struct stream *stream, struct hearsay *said, int64_t deadline, struct err *e);
/*
 * Takes the result of one of those two. If the task stopped reading, this waits for its end, so
 * that the error is the task's own.
 */
int stream_explain_write(struct stream *stream, int result, int64_t deadline, struct err *e);
/* Sends what it can of `pending` without waiting, and drops it if the input has closed. */
void stream_feed(struct stream *stream, struct buf *pending);
/* Returns the host's own count of the input. */
uint64_t stream_bytes_written(struct stream *stream);
bool stream_takes_input(const struct stream *stream);
bool stream_is_terminal(const struct stream *stream);
void stream_end_input(struct stream *stream);

void stream_signal(struct stream *stream, int signal);
void stream_resize(struct stream *stream, uint16_t columns, uint16_t rows);

/* Waits until something has happened since `*seen`, which starts at 0. */
void stream_await_event(struct stream *stream, uint64_t *seen, int64_t deadline);
/* Polls up to two descriptors, and also returns at an event of `stream`, which may be NULL. */
void stream_poll(struct stream *stream, struct pollfd *watched, size_t count, int timeout_ms);

/* The refusal for a wait that timed out. */
#define err_guest_silent(e)                                                                        \
    err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE, "the sandbox did not answer in time")
