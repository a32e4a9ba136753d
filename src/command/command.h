/*
 * command.h: what a subcommand declares, and how it reads its call.
 *
 * The declarations are the one source for parsing, --help, the manual and shell completion.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

enum {
    EXIT_FINDING = 1, /* also any failure */
    EXIT_WRONG_CALL = 2,
    EXIT_OUR_FAILURE = 125, /* for commands that pass on another program's status */
};

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in help, such as "DIR"; NULL for a switch */
    const char *help;
    const char *env; /* a variable that stands in for it */
    char letter;
    bool repeatable; /* every value counts, and not only the last */
    bool hidden;     /* it is for our own programs to give, so no help or manual lists it */
};

struct call;

struct command {
    const char *name;     /* one or two words, such as "snapshot create" */
    const char *operands; /* for help, such as "NAME [PATH]" */
    const char *summary;  /* one line, without a full stop */
    const char *details;  /* optional paragraphs, wrapped at 80 columns */
    /* Up to three lists, each ended by an entry with no name, so that commands can share some. */
    const struct flag *flags[3];
    size_t min_operands, max_operands;
    /* The command passes on the status of "-- COMMAND...", so our own failures exit with 125. */
    bool runs_program;
    /* The command may take "-- COMMAND...", and keeps the ordinary exit statuses. */
    bool may_run_program;
    /* Returns an exit status, or a negative errno and `e`, which the caller prints. */
    int (*run)(const struct call *call, struct err *e);
};

#define ANY_NUMBER ((size_t)-1)

/* FLAG declares a flag in a macro, so that several lists can share it. */
#define FLAG(...)                                                                                  \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define FLAG_JSON FLAG("json", .help = "print JSON, for programs")
#define FLAG_DATA_DIR                                                                              \
    FLAG("data-dir", "DIR", .help = "the daemon's data directory", .env = "FIRSTHAND_DATA_DIR")

struct given_flag {
    const struct flag *flag;
    const char *value;
};

struct call {
    const struct command *command;
    char **words; /* all that follow the command's name, ended by NULL */
    const char **operands;
    size_t operand_count;
    char **program; /* the words after "--", ended by NULL, where the command runs_program */
    struct given_flag *given;
    size_t given_count;
};

/* Returns the flag's last value, else its variable's value, else NULL. */
const char *call_value(const struct call *call, const char *name);
/* Returns the value that a repeated flag was given at `index`, or NULL past the last. */
const char *call_value_at(const struct call *call, const char *name, size_t index);
bool call_has(const struct call *call, const char *name);

/*
 * Gives the position of a flag's value among those that its placeholder lists, as "cpu|memory"
 * does. `out` stays as it is if the flag was not given.
 */
int call_choice(const struct call *call, const char *name, size_t *out, struct err *e);

/* A failure that exits with EXIT_WRONG_CALL and points to --help. */

#define err_wrong_call(e, ...) err_refuse(e, -EINVAL, REFUSED_WRONG_CALL, __VA_ARGS__)

/* Parses the words after the command's name. The call points into them. */
int call_parse(const struct command *command, char **words, struct call *out, struct err *e);
void call_free(struct call *call);

/* Returns the command's flag at `index`, or NULL past the last. */
const struct flag *command_flag(const struct command *command, size_t index);
/* Returns the command at `index`, in no particular order, or NULL past the last. */
const struct command *command_at(size_t index);
/* Returns the next command in the order of the help text, or the first if `previous` is NULL. */
const struct command *command_after(const struct command *previous);
/* Returns the heading under which the help text lists the command. */
const char *command_section(const struct command *command);

/* Adds a file's commands, ended by an entry with no name, to the program. */
#define REGISTER_COMMANDS(table)                                                                   \
    static const struct command *const table##_entry                                               \
        __attribute__((used, section("command_tables"))) = (table)
