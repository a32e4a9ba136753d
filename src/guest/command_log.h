/*
 * command_log.h: a command's log: one file, named by its id, in its session's log directory.
 *
 * The host's facts come first: "FHCL", u16 version, u8 state, u8 cause, u8 truncation, u64 signals
 * sent, u64 duration, u32 sequence and u32 length. Version 2 then has the machine's count of kills
 * for lack of memory, as a u32 at the command's start and another at its end. Then comes `length`
 * of JSON: an object of "id", "name", "args", "cwd", "sessionId" and "startedAt".
 *
 * The guest's claims follow: u8 exit code, then records of u8 stream (1 or 2), u32 length, bytes.
 *
 * Records are only appended, so every replay is the same. The state is written last. A writer
 * holds a lock on the file, so a log that says "running" without one has lost its daemon.
 *
 * Durability: none. A log outlives the daemon, but a power cut may shorten it or leave zeros in it.
 *             Reading such a part is refused as REFUSED_GUEST_UNAVAILABLE.
 * Threads:    a writer is not shared; any number of readers may follow it.
 */
#pragma once

#include "base/json.h"
#include "guest/hearsay.h"
#include "guest/log_dir.h"

#define COMMAND_MAX_OUTPUT (256 * MIB)

enum command_state {
    COMMAND_RUNNING,
    COMMAND_EXITED,     /* as the guest reports */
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

/* Zero-initialised, it is the status of a command that has just started. */
struct command_status {
    enum command_state state;
    enum command_cause cause;
    enum log_truncation truncation;
    uint64_t signals; /* bit N - 1 is set if the host sent signal N */
    uint64_t duration_ms;
    uint32_t oom_kills; /* that the host's kernel made in the machine while the command ran */
    uint8_t reported_exit_code; /* a claim, for the tenant alone; set only if COMMAND_EXITED */
};

struct command_facts {
    const char *id, *program, *cwd, *session_id;
    const json_t *args; /* a list of strings */
    int64_t started_at;
    json_t *storage; /* owns the other members, if they were read from a log */
};

static inline void command_facts_free(struct command_facts *facts)
{
    json_decref(facts->storage);
}

struct command_log;

/* Refuses with -EDQUOT when even the reserve is spent. */
int command_log_create(struct log_dir *dir, const struct command_facts *facts,
                       struct command_log **out, struct err *e);
/* Adds the command to its session's list. */
void command_log_note_start(struct command_log *log);
/*
 * Appended output is gathered until a flush, so that many small pieces cost one write. Both return
 * false once the output has been truncated, which the log records.
 */
bool command_log_append(struct command_log *log, bool is_stderr, const struct hearsay *output);
bool command_log_flush(struct command_log *log);
void command_log_note_signal(struct command_log *log, int signal);
/* Marks the command as ended by the host. The first cause stands. */
void command_log_note_cause(struct command_log *log, enum command_cause cause);
/* Frees the writer. With neither an exit code nor a cause, the command is lost. */
void command_log_finish(struct command_log *log, const struct hearsay *exit_code);
/* Frees the writer of a command that never started, and removes its file. */
void command_log_discard(struct command_log *log);

/*
 * All of a writer's state that its file does not hold yet. It is true once the writer has flushed.
 */
struct command_progress {
    /*
     * The file's size, and above it the bytes of output in it. One word cannot be left half
     * written.
     */
    _Atomic uint64_t sizes;
    uint64_t signals;
    int64_t began; /* on the steady clock */
    uint8_t cause, truncation;
};

#define PROGRESS_FILE_SIZE(progress) ((uint64_t)(uint32_t)(progress)->sizes)
#define PROGRESS_OUTPUT(progress) ((progress)->sizes >> 32)

void command_log_note_progress(const struct command_log *log, struct command_progress *out);
/*
 * Goes on with the log of a writer that has died, and drops what that wrote past `progress`. The
 * directory has paid for the whole file. Returns 1, or 0 if the log is missing or finished.
 */
int command_log_reopen(struct log_dir *dir, const char *id, const struct command_progress *progress,
                       struct command_log **out, struct err *e);

struct command_log_summary {
    struct command_status status; /* without the exit code, until that is read */
    uint32_t sequence, facts_at, facts_length;
    uint32_t oom_kills_before;
};

int command_log_summarise(int log_fd, struct command_log_summary *out, struct err *e);
int command_log_read_exit_code(int log_fd, struct command_log_summary *summary, struct err *e);
int command_log_parse_facts(int log_fd, const struct command_log_summary *summary,
                            struct command_facts *out, struct err *e);
/* Refuses a log whose facts are damaged. It takes fixed memory, since it does not parse them. */
int command_log_check_facts(int log_fd, const struct command_log_summary *summary, struct err *e);
/*
 * Appends the next piece of checked facts, whose closing brace is left out. Start with a `done` of
 * 0. Returns 1, or 0 once that was all.
 */
int command_log_read_facts(int log_fd, const struct command_log_summary *summary, uint32_t *done,
                           struct hearsay *out, struct err *e);

struct command_log_record {
    bool is_stderr;
    struct buf bytes; /* for the tenant */
};

/* Start with a `position` of 0. Returns 1, or 0 if there is no further record, or none yet. */
int command_log_next(int log_fd, const struct command_log_summary *summary, uint64_t *position,
                     struct command_log_record *out, struct err *e);
/*
 * Returns the position after the records in the file's first `size` bytes, or with 0 in all of it.
 */
uint64_t command_log_position(int log_fd, const struct command_log_summary *summary, uint64_t size);
