/* netlink.h: requests to the kernel's networking, in the namespace where the socket was made. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/err.h"
#include "base/scope.h"

/* Returns the descriptor, or a negative errno. */
int netlink_open(int protocol, struct err *e);
/*
 * Opens a routing socket that is readable when a multicast group has a message with `value` in the
 * byte at `offset`. The kernel drops the others, so they wake nobody.
 */
int netlink_watch(unsigned groups, size_t offset, uint8_t value, struct err *e);
/* Discards what a watch has received. */
void netlink_drain(int fd);

/* A request is one or more messages, end to end, in zeroed memory that has room for them all. */
struct netlink_request {
    void *bytes;
    struct nlmsghdr *last;
};

#define NETLINK_SMALL_REQUEST ((struct netlink_request){.bytes = (uint32_t[128]){0}})

/* Appends a message with its family's header. Add its attributes before the next message. */
struct nlmsghdr *netlink_add(struct netlink_request *request, uint16_t type, uint16_t flags,
                             const void *header, size_t size);

typedef void netlink_visitor(void *context, const struct nlmsghdr *reply);
/* Sends messages that ask for an acknowledgement or a dump. `visit` may be NULL. */
int netlink_call(int fd, const struct netlink_request *request, netlink_visitor *visit,
                 void *context, struct err *e);
/* Copies the start of the attribute `type`, if the reply has one after its family's header. */
void netlink_get(const struct nlmsghdr *reply, size_t header_size, uint16_t type, void *out,
                 size_t size);
