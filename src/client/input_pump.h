/* input_pump.h: sends our standard input to a command in a sandbox, from a thread of its own. */
#pragma once

#include "client/client.h"

struct input_pump;

/* Whether standard input is a pipe, a socket or a file, rather than a terminal or /dev/null. */
bool input_is_piped(void);

/* `command_path` is the command's path in the API. The pump opens a connection of its own. */
int input_pump_start(const struct client *client, const char *command_path, struct input_pump **out,
                     struct err *e);
/* Fails once some input has been lost. A command that stopped reading is no failure. */
int input_pump_check(const struct input_pump *pump, struct err *e);
/* input_pump_stop and input_pump_check accept NULL. */
void input_pump_stop(struct input_pump *pump);
