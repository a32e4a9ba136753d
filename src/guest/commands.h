/*
 * commands.h: starting a command in a guest, and looking at one, running or long ended.
 *
 * Trust:   what these functions give is for the command's own tenant, and for nothing else.
 * Threads: a view is not shared; a command may have many. The guest must outlive its views.
 */
#pragma once

#include "guest/stream.h"

struct command_spec {
    const char *program;
    const json_t *args, *env; /* a list and an object of strings; either may be NULL */
    const char *cwd;          /* NULL, or relative to the session's */
    bool sudo, attach_stdin;
    bool builtin;       /* `program` names a part of the agent */
    int64_t timeout_ms; /* 0: none */
};

struct command_view;

int command_start(struct guest *guest, const struct command_spec *spec, struct command_view **out,
                  struct err *e);
/* For a session that runs, and for one that no longer does. Both refuse with -ENOENT. */
int command_view_open(struct guest *guest, const char *id, struct command_view **out,
                      struct err *e);
int command_view_open_ended(int log_dir_fd, const char *id, struct command_view **out,
                            struct err *e);
void command_view_close(struct command_view *view);
DEFINE_DROP(struct command_view *, command_view_close)
#define AUTO_COMMAND_VIEW AUTO(command_view_close_drop)

/* For input and signals. NULL if it had ended when the view was opened. */
struct stream *command_stream(const struct command_view *view);

/*
 * The API's Command object. This and those below refuse with `guest_unavailable` if the guest or
 * the daemon went before the command had ended.
 */
int command_describe(struct command_view *view, json_t **out, struct err *e);
/* The same, as it was when it started. */
int command_describe_start(struct command_view *view, json_t **out, struct err *e);
/* About how much memory one of those two will take. */
size_t command_description_cost(struct command_view *view);
/*
 * Appends some more of the line {"command": ...}, with the record as it is or as it started.
 * Returns 1, or 0 once the line is whole; the next call then begins another.
 */
int command_read_record(struct command_view *view, bool as_started, struct hearsay *line,
                        struct err *e);
/* Returns 0 once it has ended, or -EAGAIN at the deadline. */
int command_await_end(struct command_view *view, int64_t deadline, struct err *e);
/*
 * Appends some more of its output, as the NDJSON lines of output.h. Returns 1, 0 once that was all,
 * or -EAGAIN at the deadline.
 */
int command_read_output(struct command_view *view, bool as_base64, struct hearsay *lines,
                        int64_t deadline, struct err *e);
