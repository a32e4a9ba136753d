#include "command/help.h"

#include "base/text.h"
#include "command/output.h"

bool command_is_in_group(const struct command *command, const char *group)
{
    const char *rest = text_after(command->name, group);
    return rest && *rest == ' ';
}

void help_list_commands(FILE *out, const char *group)
{
    if (!group)
        fputs("Firsthand runs untrusted code in sandboxes, and snapshots and forks them.\n\n", out);
    fprintf(out, "Usage: firsthand %s%sCOMMAND [FLAGS]\n", group ? group : "", group ? " " : "");
    const char *section = NULL;
    for (const struct command *command = NULL; (command = command_after(command));) {
        if (group && !command_is_in_group(command, group))
            continue;
        if (section != command_section(command))
            fprintf(out, "\n%s:\n", section = command_section(command));
        fprintf(out, "  %-18s %s\n", command->name, command->summary);
    }
    fputs("\nEvery command takes --help, and `firsthand --version` prints the version.\n", out);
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
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (!flag->hidden)
            describe_flag(out, flag);
    }
}

static json_t *command_json(const struct command *command)
{
    json_t *flags = json_array();
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (flag->hidden)
            continue;
        const char letter[] = {flag->letter, '\0'};
        json_array_append_new(flags, json_pack("{ss ss? ss? ss ss? sb}", "name", flag->name,
                                               "letter", *letter ? letter : NULL, "value",
                                               flag->value, "help", flag->help, "variable",
                                               flag->env, "repeatable", flag->repeatable));
    }
    return json_pack("{ss ss ss? ss ss? so}", "name", command->name, "section",
                     command_section(command), "operands", command->operands, "summary",
                     command->summary, "details", command->details, "flags", flags);
}

static int list_commands(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"command", "name", CELL_PLAIN}, {"does", "summary", CELL_PLAIN}, {0}};
    AUTO_JSON json_t *list = json_array();
    for (const struct command *command = NULL; (command = command_after(command));) {
        if (json_array_append_new(list, command_json(command)) < 0)
            return err_no_memory(e);
    }
    return print_result(call, columns, list, e);
}

static const struct flag list_flags[] = {FLAG_JSON, {0}};

static const struct command help_commands[] = {
    {.name = "commands",
     .summary = "List the commands; with --json, their flags too",
     .details = "The manual pages and the shells' completions are made from this list.",
     .flags = {list_flags},
     .run = list_commands},
    {0},
};
REGISTER_COMMANDS(help_commands);
