/* boot_network.h: the guest's end of its network. The host enforces policies, and needs none of it.
 */
#pragma once

#include "base/err.h"

/* Brings up the loopback, and eth0 if there is one. Needs CAP_NET_ADMIN, but not the disk. */
int boot_network_links(struct err *e);

/*
 * Once the sandbox's disk is the root: if there is an eth0, points /etc/resolv.conf at the gateway.
 * A disk that does not allow that still boots.
 */
void boot_network_resolver(void);
