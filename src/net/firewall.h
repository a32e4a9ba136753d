/*
 * firewall.h: the nftables rules in a gateway namespace.
 *
 * The rules are one constant text. A policy only fills two sets, over netlink and in binary. Each
 * packet is judged by itself, so a change applies to open connections, and sandboxes share no
 * connection-tracking table that one of them could fill.
 */
#pragma once

#include "base/err.h"
#include "net/cidr.h"

#define GUEST_LINK "guest"
#define UPLINK "uplink"
#define UPLINK_NETWORK "192.0.0.128/25"
#define UPLINK_ROUTER "192.0.0.130" /* slirp4netns takes the third address of its network */

/* Loads the rules into the caller's namespace. Returns the descriptor for the calls below. */
int firewall_open(struct err *e);

/*
 * Adds `addresses` to what the guest may reach. With `ranges`, it replaces everything by both. Each
 * call is one transaction.
 */
int firewall_update(int fd, const struct range_set *ranges, const uint32_t *addresses, size_t count,
                    struct err *e);
