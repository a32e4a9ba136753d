/* command_ending.h: how a command in a sandbox ended, in words for a person. */
#pragma once

#include "client/client.h"

/* What the advice after a kill for memory needs to know about the command's sandbox. */
struct command_place {
    const char *sandbox; /* NULL if it was made for this command */
    int64_t memory_mb;
};

struct command_place command_place_of(const struct call *call, const json_t *envelope);
/* `receipt` is a clean run's, or NULL. */
struct command_place command_place_of_receipt(const json_t *receipt);

/* Each `record` is the API's Command. */
bool command_is_running(const json_t *record);
/* Returns a few words, such as "running" or "killed for memory". */
const char *command_state(const json_t *record);
/* Says on standard error what the host did to the command, or saw happen while it ran. */
void command_explain_ending(const json_t *record, struct command_place place);

/* Returns the exit status for a program that does not exist, or else the failure in `e`. */
int command_failure_status(const struct client *client, const struct err *e);
