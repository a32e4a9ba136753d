/*
 * account.h: what an image's "USER[:GROUP]" means, for the importer and the agent alike.
 *
 * The rules are Docker's. Threads: not safe to share, since the C library's parsers are not.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

#include "base/err.h"
#include "base/scope.h"

/* A container has the ids up to this one. */
#define ACCOUNT_MAX_ID 65535u

struct account {
    uint32_t uid, gid;
    char name[256];      /* empty if the image has no such account */
    char home[PATH_MAX]; /* empty in that case too */
};

/*
 * `passwd` and `groups` are the image's files, and either may be NULL. An empty user is root, and a
 * number with no account gets group 0. For a name that the image lacks it returns -ENOENT, and
 * `out` still has ids to go on with, which are not root's unless root was asked for.
 */
int account_resolve(FILE *passwd, FILE *groups, const char *spec, struct account *out,
                    struct err *e);

/* Returns the id that stands for one above ACCOUNT_MAX_ID. It is never root's or nobody's. */
static inline uint32_t account_fold_id(uint32_t id)
{
    enum { FIRST = 32768, NOBODY = 65534 };
    return id <= ACCOUNT_MAX_ID ? id : FIRST + id % (NOBODY - FIRST);
}
