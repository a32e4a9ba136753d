/* link.h: the agent's end of the channel. Nothing here blocks. */
#pragma once

#include <poll.h>

#include "base/buf.h"
#include "base/reader.h"
#include "guest/wire.h"

struct host_link {
    int fd; /* -1 while the host has yet to connect again */
    struct buf incoming, outgoing;
    uint8_t marker[WIRE_MARKER_SIZE]; /* zeros until the host has set it */
    size_t searched;                  /* no marker begins in this much of `incoming` */
    bool is_quiet; /* until the host's next request, only `last_words` more bytes may be sent */
    size_t last_words;
};

struct link_request {
    uint32_t stream;
    enum wire_request type;
    struct reader payload;
};

typedef void request_handler(void *context, struct link_request *request);

struct pollfd link_watch(const struct host_link *link);
/* Calls `handle` for each request that has arrived whole. */
int link_receive(struct host_link *link, request_handler *handle, void *context, struct err *e);

/*
 * Drops the replies that are queued, of which the first may be half sent, and queues these bytes.
 */
void link_begin_anew(struct host_link *link, const void *greeting);

/* Sends what is queued by now, and then nothing until the host's next request. */
void link_fall_quiet(struct host_link *link);

/* These queue a reply. */
void link_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
               size_t length);
void link_send_failure(struct host_link *link, uint32_t stream, enum wire_fault fault,
                       const char *why);

int link_flush(struct host_link *link, struct err *e);
/* While the link is congested, output stays in its pipes, so that short replies wait little. */
bool link_is_congested(const struct host_link *link);
