/* resolve.h: replies to a guest's query, by asking the supervisor and the host's DNS server. */
#pragma once

#include <resolv.h>

#include "base/buf.h"

/*
 * Appends a reply of at most `limit` bytes, or nothing if none is due. Threads may call it at
 * once, each with an `upstream` of its own.
 */
void resolve(res_state upstream, const void *bytes, size_t length, size_t limit, struct buf *reply);
