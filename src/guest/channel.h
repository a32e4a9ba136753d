/*
 * channel.h: the inside of a guest and its streams. It is private to this folder.
 *
 * One thread per guest reads frames, applies each to its stream and fires the timers. It never
 * waits for a stream's user, since credit bounds what it must hold. One lock guards everything.
 */
#pragma once

#include "base/id.h"
#include "guest/command_numbers.h"
#include "guest/command_table.h"
#include "guest/stream.h"
#include "guest/tickets.h"
#include "guest/watchers.h"

enum stream_phase {
    PHASE_OPENING,
    PHASE_RUNNING,
    PHASE_ENDED_WELL,
    PHASE_FAILED,
    PHASE_ABANDONED, /* by the host; it stays listed until the guest's final frame */
};

struct stream {
    struct stream *next;
    struct guest *guest;
    uint32_t id;
    unsigned holders;
    bool listed; /* the guest may still send frames for it */
    unsigned flags;
    enum refusal failure_reason;
    bool missing_file_is_not_found;
    bool for_lifecycle, is_tunnel;

    enum stream_phase phase;
    bool heard_start;   /* STARTED came, even if after the host had given up */
    bool has_run;       /* it reached PHASE_RUNNING */
    bool ended_in_stop; /* the host had begun to stop the session when it ended */
    enum wire_fault fault;
    struct hearsay *output, *final_payload; /* the exit code, or the error text */
    uint32_t output_credit;                 /* what the guest may still send */
    uint32_t output_passed;                 /* passed on, but not yet credited */

    uint64_t input_sent;
    uint32_t input_credit;
    bool input_ended, input_refused;

    char command_id[ID_SIZE];
    struct command_log *log;
    struct command_entry *entry; /* a command has one for as long as it has its log */
    uint64_t output_before;      /* what it wrote before a restore, and so before its log begins */
    bool awaits_resumed;
    bool muted, killed;
    int64_t timer_at; /* when to kill it, or once killed, to stop waiting; 0: never */

    bool has_unannounced; /* the batch that is being applied has frames for it */
    uint64_t event_count;
    pthread_cond_t changed;
    int event_fd;
};

struct guest {
    char session_id[ID_SIZE];
    char *user, *cwd;
    json_t *env;
    bool no_sudo;
    int64_t timeout_ms;
    struct log_dir logs;
    struct tickets tickets;
    struct watchers watchers;
    _Atomic int64_t end_by; /* the latest end of a wait on a stream of the lifecycle's */

    pthread_mutex_t lock;
    pthread_t thread;
    bool has_thread;
    int fd, wake_fd;
    const char *gone;     /* why the channel closed; NULL while it works */
    bool stopping;        /* set by the lifecycle alone, never by anything that the guest does */
    atomic_bool in_grace; /* a thread is in guest_terminate, which has a deadline */
    int64_t end_by_announced;
    struct buf outgoing;
    struct stream *streams;
    size_t stream_count;
    struct command_table *table;
    int table_fd;
    struct ended_command {
        uint32_t stream;
        char id[ID_SIZE];
        int64_t at;
    } ended[ENDED_COMMANDS_KEPT]; /* a ring, for command_numbers.h */
    size_t ended_count;

    size_t sendable; /* how much more may be written: SIZE_MAX, but for a snapshot of processes */
    bool suspended;  /* the socket is neither read nor written */
    uint8_t greeting[WIRE_MARKER_SIZE]; /* what the agent sends before its next frame */
    size_t may_skip;                    /* how much may still come before that; 0 once it has */
};

/* Gives a guest that has no thread yet. It takes `table_fd`, which is -1 for a new table. */
int guest_new(const struct guest_spec *spec, int table_fd, int64_t timeout_ms, struct guest **out,
              struct err *e);
int channel_start(struct guest *guest, struct err *e);

/* Returns a stream that is on no list, and that the caller holds; or NULL. */
struct stream *channel_new_stream(struct guest *guest, unsigned flags, const char *command_id);

/* The caller of each function below holds the lock, but for channel_wake. */
void channel_list(struct stream *stream, uint32_t id);
/* Brings a command's entry in the table up to date. It comes before whatever the guest is told. */
void channel_note(struct stream *stream);
void channel_send(struct guest *guest, uint32_t stream, enum wire_request type, const void *payload,
                  size_t length);
void channel_send_number(struct stream *stream, enum wire_request type, uint32_t number);
/* Sends the marker and WIRE_REQUEST_ATTACH for the commands that are listed. */
void channel_attach(struct guest *guest);
/* Fails every stream, and lets the thread end. `why` is static, and is told to the tenant. */
void channel_drop(struct guest *guest, const char *why);
void channel_wake(struct guest *guest);

/* Credits the guest for `length` more bytes of output that the host has passed on. */
void channel_give_credit(struct stream *stream, size_t length);
/* Kills a command, which counts as ended by `cause` whatever the guest goes on to say. */
void channel_kill(struct stream *stream, enum command_cause cause);
/* Ends the stream on the host's side, and tells the guest to cancel it. */
void channel_abandon(struct stream *stream);
/* Frees the stream once it is neither held nor listed. */
void channel_collect(struct stream *stream);
