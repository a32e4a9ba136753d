/* user.h: accounts, read straight from the image's files, since a static program has no NSS. */
#pragma once

#include "base/account.h"

/* `spec` is as for account_resolve. A name that the image lacks becomes uid 1000, never root. */
void user_find(const char *spec, struct account *out);
/* The same, but such a name is an error. */
int user_require(const char *spec, struct account *out, struct err *e);
/* Makes a path absolute and clean. One that begins with ~ is in the user's home. */
int user_resolve_path(const struct account *user, const char *path, char out[static PATH_MAX],
                      struct err *e);
/* Switches to the user's ids and groups. This cannot be undone. */
int user_become(const struct account *user, struct err *e);
