/* boot_network.h: the guest's end of its network. No policy depends on it. */
#pragma once

#include "base/err.h"

/* Brings up the loopback, and eth0 if there is one. Needs CAP_NET_ADMIN, but not the disk. */
int boot_network_links(struct err *e);
