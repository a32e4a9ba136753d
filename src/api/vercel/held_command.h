/* held_command.h: a view of a command, together with the session that keeps its guest valid. */
#pragma once

#include "api/route.h"
#include "guest/commands.h"
#include "sandbox/access.h"

#define AUTO_LIVE_SESSION AUTO(session_release_drop)

/* Holds the running session that the path's {session} names. */
int hold_requested_session(struct request *request, struct live_session **out, struct err *e);

/* Enters the request in the activity log before the guest is asked, so no guest can prevent it. */
void note_request_to_guest(struct request *request, const char *verb);

struct held_command {
    struct live_session *session; /* NULL if it no longer runs */
    struct command_view *view;
};

/* Holds the path's {command}, in a session of any state. */
int hold_requested_command(struct request *request, struct held_command *out, struct err *e);
void held_command_release(struct held_command *command);
#define AUTO_HELD_COMMAND AUTO(held_command_release)

struct follow_options {
    bool object_lines; /* a `command` line first and last */
    bool output_lines;
    bool as_base64;
};

/* Replies with NDJSON until the command has ended. Takes `command`. */
int reply_following(struct request *request, struct held_command *command,
                    struct follow_options options, struct err *e);
/* Replies with the Command object once it has ended. May take `command`. */
int reply_when_ended(struct request *request, struct held_command *command, struct err *e);
/* Waits for memory for a Command object, since its arguments can take megabytes. */
int reserve_for_object(struct request *request, struct command_view *view, struct err *e);
int reply_command(struct request *request, struct command_view *view, struct err *e);
/* Takes `command`. */
int reply_command_object(struct request *request, json_t *command, struct err *e);
