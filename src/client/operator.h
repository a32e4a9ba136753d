/* operator.h: what the operator's commands share: one call by the daemon's socket. */
#pragma once

#include "client/client.h"
#include "command/output.h"

/* This list has --data-dir and --json. */
extern const struct flag operator_json_flags[];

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
