/*
 * address_plan.h: the address plan of every sandbox's network.
 *
 * They are the same everywhere, so a machine can be set up, or saved, before it has an owner. They
 * lie in 192.0.0.0/24, which is never routed, so they hide no range that an operator might open.
 */
#pragma once

#define ADDRESS_PLAN_GUEST "192.0.0.2"
#define ADDRESS_PLAN_GATEWAY "192.0.0.1" /* also the DNS server */
#define ADDRESS_PLAN_GUEST_MASK "255.255.255.252"
#define ADDRESS_PLAN_GUEST_MAC "02:66:68:00:00:02"
#define ADDRESS_PLAN_GATEWAY_MAC "02:66:68:00:00:01"
#define ADDRESS_PLAN_GUEST_LINK "eth0"
#define ADDRESS_PLAN_GATEWAY_LINK "guest" /* its other end */

/* slirp4netns pays per packet, and speaks to the real network through the host's own sockets. */
#define ADDRESS_PLAN_MTU 65520
