/* path.h: paths as text. No filesystem is asked. */
#pragma once

#include <limits.h>

#include "base/err.h"

/* Joins `path` to `directory` unless it is absolute, and works out its "." and ".." by name. */
int path_join_clean(const char *directory, const char *path, char out[static PATH_MAX],
                    struct err *e);
