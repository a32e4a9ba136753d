/* job.h: one open stream: a child process or a connection, and its buffered bytes. */
#pragma once

#include "agent/link.h"
#include "agent/spawn.h"
#include "agent/uncredited.h"

enum { WATCH_STATUS, WATCH_INPUT, WATCH_STDOUT, WATCH_STDERR, JOB_WATCHES };

struct stream_job {
    struct stream_job *next;
    struct host_link *link;
    uint32_t stream;
    enum wire_kind kind;
    unsigned flags;
    struct child_ends ends; /* a tunnel's `status` is its socket, while that connects */

    pid_t pid;
    uint16_t port;
    int family; /* the address family that a tunnel is trying */

    bool started, announced, failed, exited, muted;
    /* The final frame has been sent. The job stays only to drain what others still write. */
    bool concluded;
    uint8_t exit_code;
    enum wire_fault fault;
    struct buf error_text;

    struct buf input;
    uint64_t input_received;
    bool input_ended, input_refused;
    uint32_t credit;
    bool resumable; /* the host may still ask for its replies again */
    struct uncredited uncredited;
    int64_t kill_at;         /* 0: never */
    int64_t close_output_at; /* after an exit: when to stop waiting for the end of the output */
    bool is_closing;
    size_t owed[2]; /* what was in each pipe by then */
};

/* Returns NULL if memory ran out; the host has then been told. */
struct stream_job *job_start(struct host_link *link, uint32_t stream, const struct task *task);
void job_handle(struct stream_job *job, struct link_request *request);
/* Answers WIRE_REQUEST_ATTACH, with the host's counts of the bytes of output and of input. */
void job_resume(struct stream_job *job, uint64_t output_held, uint64_t input_sent);
/* Cancels a job that the host no longer knows of, and sends nothing more for it. */
void job_disown(struct stream_job *job);
void job_note_exit(struct stream_job *job, int wait_status);

/* Fills in what to poll for, and may make `wake_at` earlier. */
void job_watch(const struct stream_job *job, struct pollfd out[static JOB_WATCHES],
               int64_t *wake_at);
void job_advance(struct stream_job *job, const struct pollfd ready[static JOB_WATCHES]);

bool job_is_over(const struct stream_job *job);
void job_free(struct stream_job *job);
