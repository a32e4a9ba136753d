/*
 * firewall.h: the nftables rules in a gateway namespace.
 *
 * The rules are constant text. A policy only fills sets, over netlink and in binary. Each
 * packet is judged by itself, so a change applies to open connections, and sandboxes share no
 * connection-tracking table that one of them could fill.
 */
#pragma once

#include "base/err.h"
#include "net/cidr.h"
#include "net/event_log.h"

#include "net/address_plan.h"

#define GUEST_LINK ADDRESS_PLAN_GATEWAY_LINK
#define UPLINK "uplink"
#define UPLINK_NETWORK "192.0.0.128/25"
#define UPLINK_ADDRESS "192.0.0.129"
#define UPLINK_ROUTER "192.0.0.130" /* slirp4netns takes the third address of its network */

/* A packet for the proxy gets this mark, and goes to its listener on the gateway's loopback. */
#define DIVERTED_MARK 1
#define DIVERTED_PORT 1

/* Loads the rules into the caller's namespace. Returns the descriptor for the calls below. */
int firewall_open(struct err *e);

/*
 * Adds the rules for a proxy, in the caller's namespace. They are apart, so that only a sandbox
 * with a proxy needs the kernel's nft_tproxy. They do nothing until a diversion is given.
 */
int firewall_add_diversion(struct err *e);

struct diversion {
    bool takes_all;        /* all TCP that the guest may send goes to the proxy */
    bool is_strict;        /* and nothing else goes to the addresses of names */
    const uint32_t *ports; /* otherwise only that for these ports does */
    size_t port_count;
    struct range_set reachable; /* what the proxy itself may connect to */
};

/* Both are one transaction. `diversion` is NULL unless its rules have been added. */
int firewall_replace(int fd, const struct range_set *ranges, const uint32_t *addresses,
                     size_t count, const struct diversion *diversion, struct err *e);
int firewall_add(int fd, const uint32_t *addresses, size_t count, struct err *e);

/* Lists the destinations of the guest's TCP and UDP packets that were refused. */
int firewall_list_refusals(int fd, struct firewall_refusals *out, struct err *e);
