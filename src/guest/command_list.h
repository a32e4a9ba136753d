/*
 * command_list.h: a session's latest commands, as the API's JSON, one command at a time.
 *
 * Threads: not shared.
 */
#pragma once

#include "guest/hearsay.h"

#define COMMAND_LIST_LIMIT 1000

struct command_list;

/* Takes `log_dir_fd`, even on failure. */
int command_list_open(int log_dir_fd, struct command_list **out, struct err *e);
void command_list_close(struct command_list *list);

/*
 * Appends more of {"commands": [...], "total": N}, where the commands are oldest first and the
 * total counts the earlier ones too. Returns 1, or 0 once that was all.
 */
int command_list_read(struct command_list *list, struct hearsay *out, struct err *e);
