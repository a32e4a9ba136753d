/* user.h: accounts, read straight from the image's files, since a static program has no NSS. */
#pragma once

#include "base/account.h"

/* `spec` is as for account_resolve. A name that the image lacks becomes uid 1000, never root. */
void user_find(const char *spec, struct account *out);
/* Switches to the user's ids and groups. This cannot be undone. */
int user_become(const struct account *user, struct err *e);
