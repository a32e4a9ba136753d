/* help.h: the --help texts, made from the commands' declarations. */
#pragma once

#include <stdio.h>

#include "command/command.h"

/* Lists the commands whose first word is `group`, or all of them if that is NULL. */
void help_list_commands(FILE *out, const char *group);
void help_describe_command(FILE *out, const struct command *command);

/* Whether the command's name is `group` and a second word. */
bool command_is_in_group(const struct command *command, const char *group);
