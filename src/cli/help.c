#include "cli/help.h"

#include "base/text.h"

bool command_is_in_group(const struct command *command, const char *group)
{
    const char *rest = text_after(command->name, group);
    return rest && *rest == ' ';
}

void help_list_commands(FILE *out, const char *group)
{
    if (!group)
        fputs("Firsthand runs untrusted code in sandboxes, and snapshots and forks them.\n\n", out);
    fprintf(out, "Usage: firsthand %s%sCOMMAND [FLAGS]\n\nCommands:\n", group ? group : "",
            group ? " " : "");
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (!group || command_is_in_group(command, group))
            fprintf(out, "  %-20s %s\n", command->name, command->summary);
    }
    fputs("\nEvery command takes --help.\n", out);
}

static void describe_flag(FILE *out, const struct flag *flag)
{
    char letter[5] = "    ", spelling[80];
    if (flag->letter)
        TEXT_FORMAT(letter, "-%c, ", flag->letter);
    TEXT_FORMAT(spelling, "%s--%s %s", letter, flag->name, flag->value ? flag->value : "");
    fprintf(out, "  %-32s %s", spelling, flag->help);
    if (flag->env)
        fprintf(out, " [$%s]", flag->env);
    fputc('\n', out);
}

void help_describe_command(FILE *out, const struct command *command)
{
    fprintf(out, "%s.\n\nUsage: firsthand %s [FLAGS]%s%s\n\n", command->summary, command->name,
            command->operands ? " " : "", command->operands ? command->operands : "");
    if (command->details)
        fprintf(out, "%s\n\n", command->details);
    fputs("Flags:\n", out);
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++)
        describe_flag(out, flag);
}
