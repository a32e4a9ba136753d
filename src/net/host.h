/* host.h: the addresses at which this host answers, whether public or private. */
#pragma once

#include "net/config.h"

/* Returns a descriptor that is readable when the addresses change. Empty it with netlink_drain. */
int host_watch(struct err *e);

/* Adds to `out` all that network_config_closed does, with the host's addresses as they are now. */
int host_closed_ranges(const struct network_config *config, struct range_set *out, struct err *e);
