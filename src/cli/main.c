/* Finds the command that the first words name, and runs it. */
#include <signal.h>
#include <string.h>

#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "command/help.h"
#include "command/run.h"

/* Returns the command that the first one or two words name, and sets `used` to how many. */
static const struct command *find_command(char **words, size_t *used)
{
    const struct command *command, *one_word = NULL;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (text_equal(command->name, words[0]))
            one_word = command;
        if (command_is_in_group(command, words[0]) &&
            text_equal(command->name + strlen(words[0]) + 1, words[1])) {
            *used = 2;
            return command;
        }
    }
    *used = 1;
    return one_word;
}

static bool is_group(const char *word)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (command_is_in_group(command, word))
            return true;
    }
    return false;
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

static int explain_missing_command(char **words)
{
    const char *group = words[0] && is_group(words[0]) ? words[0] : NULL;
    const char *word = words[group ? 1 : 0];
    if (!word || asks_for_help(word)) {
        help_list_commands(word ? stdout : stderr, group);
        return word ? EXIT_SUCCESS : EXIT_WRONG_CALL;
    }
    char typed[128], shown[256];
    TEXT_FORMAT(typed, "%s%s%s", group ? group : "", group ? " " : "", word);
    struct nearest nearest = {0};
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        nearest_offer(&nearest, typed, command->name);
    fprintf(stderr, "firsthand: there is no command \"%s\"",
            text_escape(shown, sizeof shown, typed, strlen(typed)));
    if (nearest.word && nearest.distance <= 2)
        fprintf(stderr, "; did you mean \"%s\"?", nearest.word);
    fputs("\nSee `firsthand --help`.\n", stderr);
    return EXIT_WRONG_CALL;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && text_equal(argv[1], "--version")) {
        puts("firsthand " FIRSTHAND_VERSION);
        return EXIT_SUCCESS;
    }
    /* `firsthand help X` is `firsthand X --help`. */
    if ((argc == 3 || argc == 4) && text_equal(argv[1], "help") && argv[argc - 1][0] != '-' &&
        argv[2][0] != '-') {
        static char help_flag[] = "--help";
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof *argv);
        argv[argc - 1] = help_flag;
    }
    size_t used = 0;
    const struct command *command = argc > 1 ? find_command(argv + 1, &used) : NULL;
    return command ? command_run(command, argv + 1 + used) : explain_missing_command(argv + 1);
}
