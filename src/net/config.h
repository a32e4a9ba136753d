/* config.h: the host configuration, which the operator sets for every sandbox's network. */
#pragma once

#include <netinet/in.h>

#include "base/err.h"
#include "net/cidr.h"

#define NETWORK_MAX_RANGES 128 /* opened, and again closed */

/* The structure holds no pointer, so it can be copied or sent to another of our processes. */
struct network_config {
    struct range opened[NETWORK_MAX_RANGES], closed[NETWORK_MAX_RANGES];
    uint32_t opened_count, closed_count;
    struct sockaddr_in resolver; /* all zero: those in the host's resolv.conf */
};

/*
 * The lists end with NULL, and any argument may be NULL. `opened` holds CIDRs. `closed` holds CIDRs
 * and host names, which are resolved now. `resolver` is ADDRESS[:PORT].
 */
int network_config_parse(const char *const *opened, const char *const *closed, const char *resolver,
                         struct network_config *out, struct err *e);

/*
 * Adds to `out` what no policy can reach: the special-purpose ranges, the operator's closed ones
 * and the host's own addresses. An opened range lifts only those that it lies within, so that
 * opening a subnet does not open the host or the database on it.
 */
void network_config_closed(const struct network_config *config, const struct range *host,
                           size_t host_count, struct range_set *out);
