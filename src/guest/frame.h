/* frame.h: decodes what the agent sends, as the boundary table defines it. */
#pragma once

#include <sys/types.h>

#include "guest/hearsay_bytes.h"
#include "guest/wire.h"

struct frame {
    uint32_t stream;
    enum wire_reply type;
    uint32_t number;
    struct hearsay *said; /* the caller's; emptied for each frame */
};

/*
 * Decodes the frame that `bytes` start with. Returns its size, 0 if it has not arrived whole, or
 * -EBADMSG. The error's text holds nothing that the guest chose.
 */
ssize_t frame_decode(const void *bytes, size_t length, struct frame *out, struct err *e);
