/* start.h: a new session for a sandbox. Create, fork and resume all come through here. */
#pragma once

#include "guest/guest.h"
#include "service/service.h"

struct start {
    bool creates_sandbox; /* the row is not in the database yet, and stays out if this fails */
    const struct fetch_spec *fetch; /* what the guest fetches first, or NULL */
    const json_t *image_config;     /* in place of its image's settings, or NULL */
    bool by_visit;                  /* wake_rules.h decides whether it may start */
    bool from_disk;                 /* it boots even if its snapshot holds processes */
    bool admitted;                  /* set once it has a session, whether that then runs or fails */
    bool inherits_disk;             /* set if it carries on with the last session's unsaved disk */
};

/*
 * The caller holds the sandbox's lock. Returns once the session runs and is ready. One that runs
 * but does not get ready is stopped like any other, and its sandbox stays. -EALREADY means that
 * another host has started a session meanwhile, or has the unsaved disk.
 */
int session_start(struct service *service, struct sandbox_row *sandbox, struct start *start,
                  struct err *e);
