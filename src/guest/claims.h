/*
 * claims.h: a command's log: one file, named by its id, in its session's claims directory.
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

#define CLAIMS_MAX_OUTPUT (256 * MIB)

enum claims_state {
    CLAIMS_RUNNING,
    CLAIMS_EXITED,     /* says the guest */
    CLAIMS_TERMINATED, /* by the host, whatever the guest says */
    CLAIMS_LOST,
};
enum claims_cause { CAUSE_NONE, CAUSE_TIMEOUT, CAUSE_KILL, CAUSE_STOP };
enum claims_cut { CUT_NONE, CUT_BY_COMMAND_LIMIT, CUT_BY_PROJECT_LIMIT, CUT_BY_HOST_FAULT };

struct claims_log;

/* `facts` has the command's "id". Refuses with -EDQUOT when even the reserve is spent. */
int claims_create(struct log_dir *dir, const json_t *facts, struct claims_log **out, struct err *e);
/* From now on the command is in its session's list. */
void claims_note_start(struct claims_log *log);
/*
 * Appended output is gathered until a flush, so that many small pieces cost one write. Both are
 * false once the output has been cut; the log says so.
 */
bool claims_append(struct claims_log *log, bool is_stderr, const struct hearsay *output);
bool claims_flush(struct claims_log *log);
void claims_note_signal(struct claims_log *log, int signal);
/* From now on the command counts as ended by the host. The first cause stands. */
void claims_note_cause(struct claims_log *log, enum claims_cause cause);
/* Frees the writer. With neither an exit code nor a cause, the command is lost. */
void claims_finish(struct claims_log *log, const struct hearsay *exit_code);
/* The same for a command that never started: the file goes too. */
void claims_discard(struct claims_log *log);

struct claims_summary {
    enum claims_state state;
    enum claims_cause cause;
    enum claims_cut cut;
    uint64_t signals, duration_ms;
    uint32_t sequence, facts_length;
};

int claims_summarise(int log_fd, struct claims_summary *out, struct err *e);
/* The API's Command object, for the tenant. */
int claims_describe(int log_fd, const struct claims_summary *summary, json_t **out, struct err *e);
/*
 * The same as text, in bounded pieces and without parsing it, since arguments can take megabytes.
 * Start with a `done` of 0; a log that is damaged is refused then, with nothing appended. Returns
 * 1, or 0 once that was all.
 */
int claims_describe_more(int log_fd, const struct claims_summary *summary, uint32_t *done,
                         struct buf *out, struct err *e);

struct claims_record {
    bool is_stderr;
    struct buf bytes; /* for the tenant */
};

/* Start with a `position` of 0. Returns 1, or 0 if there is no further record, or none yet. */
int claims_next(int log_fd, const struct claims_summary *summary, uint64_t *position,
                struct claims_record *out, struct err *e);
