/* ignore.h: a .dockerignore file, by Docker's rules. Only the client reads one. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define IGNORE_MAX_BYTES (1u << 20)

/* Zero-initialised, it leaves nothing out. */
struct ignore_rules {
    struct buf rules; /* each is "-" or "!", a pattern and a NUL */
};

int ignore_rules_parse(const char *text, struct ignore_rules *out, struct err *e);
void ignore_rules_free(struct ignore_rules *rules);

/* `path` is such as "a/b". The last rule that matches it, or a directory above it, decides. */
bool ignore_rules_exclude(const struct ignore_rules *rules, const char *path);
/* Whether an exception could bring back something beneath a directory that is left out. */
bool ignore_rules_reach_into(const struct ignore_rules *rules, const char *directory);
