/* invocation.h: the words that run the installed `firsthand serve` as this one was run. */
#pragma once

#include <limits.h>

#include "command/command.h"

struct invocation {
    char path[PATH_MAX];
    const char **argv; /* it starts with `path`, so an invocation must not be moved */
};

/* `flag` is one more word, or NULL. It and the call must outlast the invocation. */
int invocation_make(const struct call *call, const char *flag, struct invocation *out,
                    struct err *e);
void invocation_free(struct invocation *invocation);
