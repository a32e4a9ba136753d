/* command_status.h: what a command was started with, and how far it has got. */
#pragma once

#include "base/json.h"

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
