/*
 * command_json.h: commands as Vercel's API shows them.
 *
 * A command's log stores its facts under the keys that a Command object has. So the functions that
 * stream one pass that text through, and add only the outcome.
 */
#pragma once

#include "guest/command_list.h"

/* The format of the lines {"stream": ..., "data": ...}. */
struct output_format command_output_format(bool as_base64);

/* These give the Command object as it is now, and as it was at the start. */
int command_describe(struct command_view *view, json_t **out, struct err *e);
int command_describe_start(struct command_view *view, json_t **out, struct err *e);

/* Adds the name that SDK 1 has for `sessionId`, unless `id` is NULL. False if memory ran out. */
bool command_add_sandbox_id(json_t *command, const char *id);

/* Zero-initialise all but the first member. */
struct command_line {
    const char *sandbox_id; /* as for command_add_sandbox_id */
    struct command_status status;
    bool has_begun;
};

/*
 * Appends some more of the line {"command": ...}, with the object as it is or as it started.
 * Returns 1, or 0 once the line is whole; the next call then begins another.
 */
int command_line_read(struct command_line *line, struct command_view *view, bool as_started,
                      struct hearsay *out, struct err *e);

/* Makes the body {"commands": [...], "total": N}. Takes `log_dir_fd`, even on failure. */
int command_list_body(int log_dir_fd, struct hearsay_source *out, struct err *e);
