/* operator.h: what the operator's commands share: one call by the daemon's socket. */
#pragma once

#include "client/client.h"
#include "command/output.h"

/* This list has --data-dir and --json. */
extern const struct flag operator_json_flags[];

#define FLAG_PROJECT FLAG("project", "PROJECT", .help = "as the operator, in this project")
#define FLAG_ALL_PROJECTS FLAG("all-projects", .help = "as the operator, in every project")

/* Whether the call has one of those two flags. */
bool operator_view_is_asked_for(const struct call *call);
/* Connects as the operator if it has, and otherwise as client_open does. */
int client_open_for_view(const struct call *call, struct client **out, struct err *e);
/* Gives every project's name, by its id. */
int operator_project_names(struct client *client, json_t **names, struct err *e);
/* Tells an operator who has seen only the project "default" that others have sandboxes too. */
void operator_hint_at_other_projects(const struct call *call, struct client *client);

int operator_call(const struct call *call, const char *method, const char *path, const json_t *body,
                  json_t **reply, struct err *e);
/* Makes the call, and prints its reply. */
int operator_print_call(const struct call *call, const char *method, const char *path,
                        const json_t *body, const struct column *columns, struct err *e);
/* Prints what all the pages hold under `key`. */
int operator_print_list(const struct call *call, const char *path, const char *key,
                        const struct column *columns, struct err *e);

/* Returns a word from the command line as a JSON string, or NULL if `word` is NULL. */
json_t *json_string_of(const char *word);
