/* build_builtins.h: the built-ins that guest/build_tasks.h describes. */
#pragma once

#include "agent/builtin.h"

/* An entry with no name ends it. */
extern const struct builtin build_builtins[];
