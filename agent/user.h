/* user.h: accounts, read straight from the image's files, since a static program has no NSS. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/err.h"

struct user {
    uid_t uid;
    gid_t gid;
    char name[256];      /* empty if the image has no such account */
    char home[PATH_MAX]; /* empty in that case too */
};

/*
 * `spec` is "", a name or a uid, with an optional ":group". A name that the image lacks becomes
 * uid 1000, never root.
 */
void user_find(const char *spec, struct user *out);
/* Switches to the user's ids and groups. This cannot be undone. */
int user_become(const struct user *user, struct err *e);
