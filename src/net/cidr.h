/* cidr.h: ranges of IPv4 addresses, and sets of them. Addresses are in host byte order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/scope.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

struct range {
    uint32_t first, last;
};

enum cidr_kind { CIDR_MALFORMED, CIDR_IPV4, CIDR_IPV6 };

/* Parses "ADDRESS/BITS" or an address, ignoring bits past the prefix. Only IPv4 sets `out`. */
enum cidr_kind cidr_parse(const char *text, struct range *out);
/* `bits` is at most 32. */
struct range cidr_range(uint32_t address, unsigned bits);

/*
 * Ranges in ascending order, no two of which overlap or touch. Zero-initialised means empty.
 * A failed allocation sticks, and spreads to any set that is computed from this one.
 */
struct range_set {
    struct range *ranges;
    size_t count;
    bool failed;
};

void range_set_add(struct range_set *set, struct range range);
void range_set_remove(struct range_set *set, struct range range);
void range_set_add_all(struct range_set *set, const struct range_set *other);
void range_set_remove_all(struct range_set *set, const struct range_set *other);
bool range_set_has(const struct range_set *set, uint32_t address);
void range_set_free(struct range_set *set);

#define AUTO_RANGES AUTO(range_set_free)
