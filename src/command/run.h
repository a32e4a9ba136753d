/* run.h: runs a command, and turns its result into an exit status. */
#pragma once

#include "command/command.h"

/* `words` are those after the command's name. A failure is printed. */
int command_run(const struct command *command, char **words);
