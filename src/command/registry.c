/* The list of all commands, in the order in which people meet them. */
#include <string.h>

#include "base/scope.h"
#include "command/command.h"

extern const struct command *const __start_command_tables[] __attribute__((weak));
extern const struct command *const __stop_command_tables[] __attribute__((weak));

/* Commands that share a first word keep the order of their file. */
static const struct section {
    const char *title, *first_words[16];
} sections[] = {
    {"Sandboxes",
     {"create", "run", "exec", "shell", "cp", "fork", "ls", "show", "update", "extend", "stop",
      "pause", "resume", "rm", "mcp"}},
    {"Watching sandboxes", {"top", "ps", "logs", "events"}},
    {"Snapshots and drives", {"snapshot", "drive"}},
    {"Your project", {"console", "secret", "usage", "activity", "telemetry", "network"}},
    {"Setting up a host", {"serve", "doctor", "vm", "image", "project", "token"}},
    {"Upkeep", {"gc", "fsck", "key", "node", "migrate"}},
    {"Auditing a harness", {"audit"}},
    {"Other", {0}},
};

#define RANKS_PER_SECTION COUNT_OF(sections[0].first_words)
#define LAST_RANK ((COUNT_OF(sections) - 1) * RANKS_PER_SECTION)

static size_t rank_of(const struct command *command)
{
    size_t length = strcspn(command->name, " ");
    for (size_t rank = 0; rank < LAST_RANK; rank++) {
        const char *word = sections[rank / RANKS_PER_SECTION].first_words[rank % RANKS_PER_SECTION];
        if (word && strlen(word) == length && memcmp(word, command->name, length) == 0)
            return rank;
    }
    return LAST_RANK;
}

const char *command_section(const struct command *command)
{
    return sections[rank_of(command) / RANKS_PER_SECTION].title;
}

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

const struct command *command_after(const struct command *previous)
{
    const struct command *command, *next = NULL;
    size_t floor = previous ? rank_of(previous) : 0;
    bool passed = !previous;
    for (size_t i = 0; (command = command_at(i)); i++) {
        size_t rank = rank_of(command);
        if ((rank > floor || (rank == floor && passed)) && (!next || rank < rank_of(next)))
            next = command;
        passed |= command == previous;
    }
    return next;
}
