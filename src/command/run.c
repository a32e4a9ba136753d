#include "command/run.h"

#include "base/scope.h"
#include "command/help.h"
#include "command/output.h"

int command_run(const struct command *command, char **words)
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
