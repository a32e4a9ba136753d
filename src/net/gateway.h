/*
 * gateway.h: the network namespace that routes for one guest.
 *
 * It has no name and no process of its own: only these descriptors lead to it. A user namespace
 * owns it, so that slirp4netns can attach to the uplink without any privilege on the host.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

struct gateway {
    int user_namespace, namespace;
    int links;            /* netlink */
    int firewall;         /* for firewall.h */
    int uplink_wanted;    /* a netlink watch: packets are waiting for the uplink to answer */
    int dns_udp, dns_tcp; /* bound, and not blocking */
    int log;              /* for event_log.h */
    int diverted;         /* listens for the proxy's connections, or is -1 */
};

/* `uid` and `gid` become root of the user namespace. Call gateway_close even after a failure. */
int gateway_open(struct gateway *gateway, uid_t uid, gid_t gid, struct err *e);
void gateway_close(struct gateway *gateway);

int gateway_add_veth(const struct gateway *gateway, int guest_namespace, struct err *e);
/* Returns the tap's descriptor, or a negative errno. */
int gateway_add_tap(const struct gateway *gateway, struct err *e);
int gateway_offer_tap(const struct gateway *gateway, uid_t owner, struct err *e);

/* Prepares for a proxy, once. After a failure the gateway is not fit for one. */
int gateway_add_diversion(struct gateway *gateway, struct err *e);

int gateway_measure(const struct gateway *gateway, uint64_t *ingress, uint64_t *egress,
                    struct err *e);
