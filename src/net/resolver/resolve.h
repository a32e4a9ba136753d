/* resolve.h: replies to a guest's query, by asking the supervisor and the host's DNS server. */
#pragma once

#include <resolv.h>

#include "base/buf.h"
#include "net/event_log.h"

struct asker {
    bool is_proxy;
    size_t longest_reply;
    struct event_ring *log;
};

/*
 * Appends a reply, or nothing if none is due. Threads may call it at
 * once, each with an `upstream` of its own.
 */
void resolve(res_state upstream, const struct asker *asker, const void *bytes, size_t length,
             struct buf *reply);
