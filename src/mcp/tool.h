/*
 * tool.h: what a tool declares, and the steps that tools have in common.
 *
 * A tool is a client of the HTTP API, and can do no more than its token may.
 * Threads: each call has a thread and a client of its own.
 */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/id.h"
#include "client/client.h"
#include "mcp/schema.h"

#define TOOL_TIMEOUT (10 * MINUTE_MS)

struct tool_call {
    struct client *client;
    json_t *arguments;
    int64_t deadline;
    atomic_bool cancelled;
};

struct tool {
    const char *name, *title, *description;
    const struct property *arguments, *results;
    /* Gets arguments that fit. A refusal of its own must not quote a guest. */
    int (*run)(struct tool_call *call, json_t **facts, struct err *e);
    bool is_read_only, is_destructive, is_idempotent, reaches_outside;
};

/* Each ends with a tool that has no name. */
extern const struct tool sandbox_tools[], guest_tools[];

#define SANDBOX_ARGUMENT                                                                           \
    {                                                                                              \
        {"sandbox", FIELD_TEXT, 1, NAME_SIZE - 1, .required = true},                               \
            .description = "The sandbox's name"                                                    \
    }
#define SANDBOX_RESULT                                                                             \
    {                                                                                              \
        {"sandbox", FIELD_TEXT, .required = true}, .description = "The sandbox's name"             \
    }
#define END_OF_PROPERTIES                                                                          \
    {                                                                                              \
        .description = NULL                                                                        \
    }

/* Fails with -ETIMEDOUT or -ECANCELED once the call is to end. It fits a client_request's tick. */
int tool_tick(void *call, struct err *e);
/* A client_call that ends when the tool's call does. */
int tool_request(struct tool_call *call, const char *method, const char *path, const json_t *body,
                 json_t **reply, struct err *e);

/* Returns the `sandbox` argument. */
const char *tool_sandbox(const struct tool_call *call);
/* These give the API's envelope for that sandbox. The second resumes it if need be. */
int tool_find(struct tool_call *call, json_t **envelope, struct err *e);
int tool_resume(struct tool_call *call, json_t **envelope, struct err *e);

/* Checks the arguments, runs the tool, and returns its result, which a failure also has. */
json_t *tool_perform(const struct tool *tool, struct tool_call *call);
