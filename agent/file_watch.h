/* file_watch.h: reports the changes in a directory, as guest/file_wire.h says. */
#pragma once

#include <stdbool.h>

#include "base/account.h"

/* Returns once the host has stopped reading, or if a change was lost. */
int watch_directory(const char *path, const struct account *user, bool is_recursive,
                    bool with_details, struct err *e);
