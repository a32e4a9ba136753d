/*
 * command_log.h: a command's log: one file, named by its id, in its session's log directory.
 *
 *   the host's facts    "FHCL", u16 version, u8 state, u8 cause, u8 cut, u64 signals sent,
 *                       u64 duration, u32 sequence, u32 length, and that much JSON
 *   the guest's claims  u8 exit code, then records: u8 stream (1 or 2), u32 length, bytes
 *
 * Records are only appended, so every replay is the same. The state is written last. A writer
 * holds a lock on the file, so a log that says "running" without one has lost its daemon.
 *
 * Durability: none. A log outlives the daemon, but a power cut may shorten it or leave zeros in it.
 *             Reading such a part is a refusal, `guest_unavailable`.
 * Threads:    a writer is not shared; any number of readers may follow it.
 */
#pragma once

#include "guest/hearsay.h"
#include "guest/log_dir.h"

#define COMMAND_MAX_OUTPUT (256 * MIB)

enum command_state {
    COMMAND_RUNNING,
    COMMAND_EXITED,     /* says the guest */
    COMMAND_TERMINATED, /* by the host, whatever the guest says */
    COMMAND_LOST,
};
enum command_cause { CAUSE_NONE, CAUSE_TIMEOUT, CAUSE_KILL, CAUSE_STOP };
enum log_truncation {
    NOT_TRUNCATED,
    TRUNCATED_BY_COMMAND_LIMIT,
    TRUNCATED_BY_PROJECT_LIMIT,
    TRUNCATED_BY_HOST_FAULT
};

struct command_log;

/* `facts` has the command's "id". Refuses with -EDQUOT when even the reserve is spent. */
int command_log_create(struct log_dir *dir, const json_t *facts, struct command_log **out,
                       struct err *e);
/* From now on the command is in its session's list. */
void command_log_note_start(struct command_log *log);
/*
 * Appended output is gathered until a flush, so that many small pieces cost one write. Both are
 * false once the output has been cut; the log says so.
 */
bool command_log_append(struct command_log *log, bool is_stderr, const struct hearsay *output);
bool command_log_flush(struct command_log *log);
void command_log_note_signal(struct command_log *log, int signal);
/* From now on the command counts as ended by the host. The first cause stands. */
void command_log_note_cause(struct command_log *log, enum command_cause cause);
/* Frees the writer. With neither an exit code nor a cause, the command is lost. */
void command_log_finish(struct command_log *log, const struct hearsay *exit_code);
/* The same for a command that never started: the file goes too. */
void command_log_discard(struct command_log *log);

struct command_log_summary {
    enum command_state state;
    enum command_cause cause;
    enum log_truncation cut;
    uint64_t signals, duration_ms;
    uint32_t sequence, facts_length;
};

int command_log_summarise(int log_fd, struct command_log_summary *out, struct err *e);
/* The API's Command object, for the tenant. */
int command_log_describe(int log_fd, const struct command_log_summary *summary, json_t **out,
                         struct err *e);
/*
 * The same as text, in bounded pieces and without parsing it, since arguments can take megabytes.
 * Start with a `done` of 0; a log that is damaged is refused then, with nothing appended. Returns
 * 1, or 0 once that was all.
 */
int command_log_describe_more(int log_fd, const struct command_log_summary *summary, uint32_t *done,
                              struct buf *out, struct err *e);

struct command_log_record {
    bool is_stderr;
    struct buf bytes; /* for the tenant */
};

/* Start with a `position` of 0. Returns 1, or 0 if there is no further record, or none yet. */
int command_log_next(int log_fd, const struct command_log_summary *summary, uint64_t *position,
                     struct command_log_record *out, struct err *e);
