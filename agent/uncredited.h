/* uncredited.h: a command's output that has been sent, but that the host may not have stored. */
#pragma once

#include "agent/link.h"

/* It starts as zeros. Offsets count the bytes of both streams together, since the command began. */
struct uncredited {
    struct buf pieces; /* each is a u8 type of reply, a u32 length, and that many bytes */
    uint64_t start, end;
};

void uncredited_add(struct uncredited *output, enum wire_reply type, const void *bytes,
                    size_t length);
void uncredited_drop_before(struct uncredited *output, uint64_t offset);
void uncredited_send(const struct uncredited *output, struct host_link *link, uint32_t stream);
void uncredited_free(struct uncredited *output);
