/* patterns.h: the names or shell patterns that a flag lists. */
#pragma once

#include "base/buf.h"
#include "command/command.h"

#define PATTERNS_MAX 1024

/* Zero-initialised means none. */
struct patterns {
    struct buf text;
    const char *list[PATTERNS_MAX];
    size_t count;
};

/* Reads each value of the flag, and splits it at its commas. */
int patterns_read(const struct call *call, const char *flag, struct patterns *out, struct err *e);
void patterns_free(struct patterns *patterns);

/* A pattern that names an object covers its members. `patterns` may be NULL. */
bool patterns_cover(const struct patterns *patterns, const char *name);
