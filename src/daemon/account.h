/* account.h: who the daemon runs as, and the directories that it must own. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

struct account {
    uid_t uid;
    gid_t gid;
};

/* Makes the directory and its parents if they are missing. Returns the descriptor. */
int account_open_directory(const char *path, struct err *e);

/*
 * Root gets the named user, else the data directory's owner, else the user "firsthand", else an id
 * that no account has. Any other user stays the same. `name` may be NULL.
 */
int account_choose(const char *name, int data_dir_fd, struct account *out, struct err *e);

/*
 * Hands a directory to the account, and closes it to others. So that a mistyped path gives nothing
 * away, it must be the account's already, or empty, or hold one of the names in `marks`.
 */
int account_take_directory(const struct account *account, int dir_fd, const char *const *marks,
                           struct err *e);

/* Drops root for good. Also keeps other processes of the same user from reading our memory. */
int account_become(const struct account *account, struct err *e);
