/* start.h: a new session for a sandbox. Create, fork and resume all come through here. */
#pragma once

#include "service/service.h"

struct start {
    bool creates_sandbox; /* the row is not in the database yet, and stays out if this fails */
    const json_t *fetch;  /* a git or tarball source for the guest to fetch, or NULL */
    bool admitted;        /* set once it has a session, whether that then runs or fails */
};

/*
 * Call it at the sandbox's gate. It returns once the session runs. -EALREADY means that another
 * host has started a session meanwhile, or keeps the disk.
 */
int session_start(struct service *service, struct sandbox_row *sandbox, struct start *start,
                  struct err *e);
