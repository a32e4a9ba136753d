/* link.h: the agent's end of the channel. Nothing here blocks. */
#pragma once

#include <poll.h>

#include "base/buf.h"
#include "base/reader.h"
#include "guest/wire.h"

struct link {
    int fd;
    struct buf incoming, outgoing;
};

struct order {
    uint32_t stream;
    enum wire_order type;
    struct reader payload;
};

typedef void order_handler(void *context, struct order *order);

struct pollfd link_watch(const struct link *link);
/* Hands over each order that has arrived whole. */
int link_receive(struct link *link, order_handler *handle, void *context, struct err *e);

/* These queue an answer. */
void link_send(struct link *link, uint32_t stream, enum wire_answer type, const void *payload,
               size_t length);
void link_send_failure(struct link *link, uint32_t stream, enum wire_fault fault, const char *why);

int link_flush(struct link *link, struct err *e);
/* While it is, output stays in its pipes, so that a short answer never queues behind much. */
bool link_is_congested(const struct link *link);
