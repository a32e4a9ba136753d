/* settings.h: the flags that describe a sandbox, shared by create, run, fork and update. */
#pragma once

#include "base/json.h"
#include "command/command.h"

extern const struct flag settings_flags[];

#define FLAG_IMAGE FLAG("image", "NAME", .help = "start from this image (default: \"default\")")
#define FLAG_SNAPSHOT FLAG("snapshot", "ID", .help = "start from this snapshot")
#define FLAG_EXCLUDE                                                                               \
    FLAG("exclude", "PATTERN", .help = "leave out what matches, such as .venv (repeatable)",       \
         .repeatable = true)

/* Builds the body of a create or a fork, also from --image and --snapshot. `name` may be NULL. */
int settings_read(const struct call *call, const char *name, json_t **out, struct err *e);
/*
 * Adds --secret and --strict-domains to such a body. `network_is_open` says that a sandbox without
 * --network would be allowed everything.
 */
int settings_read_secrets(const struct call *call, bool network_is_open, json_t *body,
                          struct err *e);

/* Each of these sets `key` in `body`, if the flag was given. */
int settings_read_text(const struct call *call, const char *flag, json_t *body, const char *key,
                       struct err *e);
int settings_read_duration(const struct call *call, const char *flag, json_t *body, const char *key,
                           struct err *e);
int settings_read_list(const struct call *call, const char *flag, json_t *body, const char *key,
                       struct err *e);
/* Sets "env" from each --env KEY=VALUE. A bare KEY takes the value that it has in this process. */
int settings_read_env(const struct call *call, json_t *body, struct err *e);
/* The same for another flag and key. */
int settings_read_variables(const struct call *call, const char *flag, json_t *body,
                            const char *key, struct err *e);
/* Sets "exclude" from each --exclude. */
int settings_read_exclusions(const struct call *call, json_t *body, struct err *e);

/* Makes a JSON string, and refuses `text` if it is not UTF-8. `what` names it in the message. */
int argument_to_json(const char *text, const char *what, json_t **out, struct err *e);
