/* shared_memory.h: a structure that the daemon and its disk servers both map. */
#pragma once

#include <stddef.h>

#include "base/err.h"

/* Zeroed, and sealed so that nobody can shrink it under a mapping. Returns a descriptor. */
int shared_memory_make(const char *name, size_t size, struct err *e);
/* NULL is a failure. */
void *shared_memory_map(int fd, size_t size, struct err *e);
