/* shared_memory.h: a structure that the daemon and its helpers both map. */
#pragma once

#include <stddef.h>

#include "base/err.h"

/* Returns a descriptor of zeroed memory, which nobody can shrink under a mapping. */
int shared_memory_make(const char *name, size_t size, struct err *e);
/* Returns NULL on a failure. */
void *shared_memory_map(int fd, size_t size, struct err *e);
