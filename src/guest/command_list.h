/*
 * command_list.h: a session's latest commands, oldest first.
 *
 * Threads: not shared.
 */
#pragma once

#include "guest/commands.h"

#define COMMAND_LIST_LIMIT 1000

struct command_list;

/* Takes `log_dir_fd`, even on failure. */
int command_list_open(int log_dir_fd, struct command_list **out, struct err *e);
void command_list_close(struct command_list *list);

/* Counts all of the session's commands, the earlier ones too. */
size_t command_list_total(const struct command_list *list);
/*
 * Opens the next command whose log is whole, ready for command_read_facts. Returns 1, or 0 if there
 * is none.
 */
int command_list_next(struct command_list *list, struct command_view **view,
                      struct command_status *status, struct err *e);
