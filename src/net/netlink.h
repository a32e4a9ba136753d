/* netlink.h: requests to the kernel's networking, in the namespace where the socket was made. */
#pragma once

#include <linux/netlink.h>

#include "base/buf.h"

/* Returns the descriptor, or a negative errno. */
int netlink_open(int protocol, struct err *e);
/*
 * A routing socket that becomes readable when a multicast group has a message with `value` in the
 * byte at `offset`. The kernel drops the others, so they wake nobody.
 */
int netlink_watch(unsigned groups, size_t offset, uint8_t value, struct err *e);
/* Discards what a watch has received. */
void netlink_drain(int fd);

/* Each begin and nest returns a mark, for the matching end once the contents have been added. */
size_t netlink_begin(struct buf *b, uint16_t type, uint16_t flags, const void *header, size_t size);
void netlink_end(struct buf *b, size_t mark);
size_t netlink_nest(struct buf *b, uint16_t type);
void netlink_end_nest(struct buf *b, size_t mark);
void netlink_put(struct buf *b, uint16_t type, const void *bytes, size_t length);
void netlink_put_u32(struct buf *b, uint16_t type, uint32_t value);
void netlink_put_text(struct buf *b, uint16_t type, const char *text);

typedef void netlink_visitor(void *context, const struct nlmsghdr *reply);
/* Sends messages that ask for an acknowledgement or a dump. `visit` may be NULL. */
int netlink_call(int fd, const struct buf *request, netlink_visitor *visit, void *context,
                 struct err *e);
/* Copies the start of the attribute `type`, if the reply has one after its family's header. */
bool netlink_get(const struct nlmsghdr *reply, size_t header_size, uint16_t type, void *out,
                 size_t size);
