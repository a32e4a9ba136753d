/* job.h: one open stream: a child process or a connection, and the bytes on their way. */
#pragma once

#include "agent/link.h"
#include "agent/spawn.h"

enum { WATCH_STATUS, WATCH_INPUT, WATCH_STDOUT, WATCH_STDERR, JOB_WATCHES };

struct job {
    struct job *next;
    struct link *link;
    uint32_t stream;
    enum wire_kind kind;
    unsigned flags;
    struct child_ends ends; /* a tunnel's `status` is its socket, while that connects */

    pid_t pid;
    uint16_t port;
    int family; /* that a tunnel is trying */

    bool started, failed, exited, muted;
    /* The host has had the last frame. The job stays only to drain what others still write. */
    bool answered;
    uint8_t exit_code;
    enum wire_fault fault;
    struct buf complaint;

    struct buf input;
    bool input_ended;
    uint32_t credit;
    int64_t cut_off_at; /* after an exit: when to stop waiting for the end of the output */
    bool cut_off;
    size_t owed[2]; /* what was in each pipe by then */
};

/* NULL if memory ran out; the host has then been told. */
struct job *job_start(struct link *link, uint32_t stream, const struct task *task);
void job_obey(struct job *job, struct order *order);
void job_note_exit(struct job *job, int wait_status);

/* May bring `wake_at` forward. */
void job_watch(const struct job *job, struct pollfd out[static JOB_WATCHES], int64_t *wake_at);
void job_advance(struct job *job, const struct pollfd ready[static JOB_WATCHES]);

bool job_is_over(const struct job *job);
void job_free(struct job *job);
