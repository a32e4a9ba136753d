/*
 * accounts.h: the steps that give a recipe's image its accounts and its tools.
 *
 * Each is a fixed script for /bin/sh, and a name reaches it only as an argument.
 */
#pragma once

#include "build/stage.h"

#define RECIPE_DEFAULT_USER "user"

/*
 * Adds the default user, with sudo, and opens /usr/local and /code to all. It installs the tools
 * that are missing if it can, and goes on if it cannot.
 */
int accounts_provision(struct stage *stage, struct err *e);
/* `user` is a name or a number, perhaps with ":group". A missing name gets an account. */
int accounts_add(struct stage *stage, const char *user, struct err *e);
/* Gives where that user's home is by custom. The guest is not asked, as this becomes a setting. */
void accounts_usual_home(const char *user, char out[static PATH_MAX]);
/* Refuses what cannot be a user's name, or "name:group". */
int accounts_check_name(const char *user, struct err *e);
