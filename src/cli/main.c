/* Finds the command, runs it, and turns its result into an exit status. */
#include <signal.h>
#include <string.h>

#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "command/help.h"
#include "command/output.h"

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

static int run_command(const struct command *command, char **words)
{
    struct err e = {0};
    AUTO(call_free) struct call call = {0};
    int status = call_parse(command, words, &call, &e);
    if (status == 0 && call_has(&call, "help"))
        help_describe_command(stdout, command);
    else if (status == 0)
        status = command->run(&call, &e);
    if (fflush(stdout) != 0 && status == 0 && errno != EPIPE)
        status = err_sys(&e, "writing the output");
    if (status >= 0)
        return status;

    print_error(&e);
    if (e.reason != REFUSED_WRONG_CALL)
        return command->runs_program ? EXIT_OUR_FAILURE : EXIT_FINDING;
    fprintf(stderr, "See `firsthand %s --help`.\n", command->name);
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
    return command ? run_command(command, argv + 1 + used) : explain_missing_command(argv + 1);
}
