/*
 * commands.h: starting a command in a guest, and viewing one that runs or has ended.
 *
 * Trust:   what these functions give is for the command's own tenant, and for nothing else.
 * Threads: a view is not shared; a command may have many. The guest must outlive its views.
 */
#pragma once

#include "guest/output.h"
#include "guest/received.h"
#include "guest/stream.h"

struct command_spec {
    const char *program;
    const json_t *args, *env; /* a list and an object of strings; either may be NULL */
    const char *cwd;          /* NULL, or relative to the session's */
    const char *user;         /* as in a task_spec */
    bool sudo, attach_stdin;
    uint16_t columns, rows; /* unless these are 0, it runs on a terminal */
    bool builtin;           /* `program` names a part of the agent */
    int64_t timeout_ms;     /* 0: none */
};

struct command_view;

int command_start(struct guest *guest, const struct command_spec *spec, struct command_view **out,
                  struct err *e);
/* These open a command of a running and of an ended session. An unknown id is -ENOENT. */
int command_view_open(struct guest *guest, const char *id, struct command_view **out,
                      struct err *e);
int command_view_open_ended(int log_dir_fd, const char *id, struct command_view **out,
                            struct err *e);
void command_view_close(struct command_view *view);
DEFINE_DROP(struct command_view *, command_view_close)
#define AUTO_COMMAND_VIEW AUTO(command_view_close_drop)

/* Returns the stream for input and signals, or NULL if the command had ended before the view. */
struct stream *command_stream(const struct command_view *view);

int command_get_status(struct command_view *view, struct command_status *out, struct err *e);
/* Refuses if the guest or the daemon went before the command had ended. */
int command_refuse_if_lost(const struct command_status *status, struct err *e);

/* Arguments can take megabytes. command_facts_cost estimates the memory that this will need. */
int command_get_facts(struct command_view *view, struct command_facts *out, struct err *e);
size_t command_facts_cost(struct command_view *view);
/*
 * These give the facts in fixed memory, as the JSON text that command_log.h describes, without its
 * closing brace. The first refuses a damaged log. The second appends a piece, and returns 1, or 0
 * once that was all.
 */
int command_begin_facts(struct command_view *view, struct err *e);
int command_read_facts(struct command_view *view, struct hearsay *out, struct err *e);

/* Gives the end of the output so far, escaped, for a refusal to its own tenant. */
#define COMMAND_TAIL_SIZE 360
void command_escape_tail(struct command_view *view, char out[static COMMAND_TAIL_SIZE]);
/* Hashes the standard output and the standard error that the log holds. */
int command_digest_output(struct command_view *view, struct received out[static 2], struct err *e);

/* Returns 0 once the command has ended, or -EAGAIN at the deadline. A lost one is refused. */
int command_await_end(struct command_view *view, int64_t deadline, struct err *e);
/* Makes command_read_lines pass over the output so far. */
int command_skip_output(struct command_view *view, struct err *e);
/* Makes command_read_lines end with the output so far. */
int command_stop_at_present(struct command_view *view, struct err *e);
/* Appends some more of its output. Returns 1, or otherwise as command_await_end does. */
int command_read_lines(struct command_view *view, struct output_format format,
                       struct hearsay *lines, int64_t deadline, struct err *e);
