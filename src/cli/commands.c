/* The list of all commands. */
#include "cli/command.h"

extern const struct command *const __start_command_tables[] __attribute__((weak));
extern const struct command *const __stop_command_tables[] __attribute__((weak));

const struct command *command_at(size_t index)
{
    for (const struct command *const *table = __start_command_tables; table < __stop_command_tables;
         table++) {
        for (const struct command *command = *table; command->name; command++) {
            if (index-- == 0)
                return command;
        }
    }
    return NULL;
}
