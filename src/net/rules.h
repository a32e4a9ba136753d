/* rules.h: a policy as the daemon sends it to the supervisor, and as the supervisor holds it. */
#pragma once

#include "base/json.h"
#include "net/cidr.h"
#include "net/policy.h"

#define NETWORK_PACKED_MAX (72 << 10)
#define NETWORK_MAX_DIVERTED_PORTS 2560

/* Appends at most NETWORK_PACKED_MAX bytes. `ports` are those for the proxy, or NULL for all. */
int network_policy_pack(const struct network_policy *policy, const json_t *ports, struct buf *out,
                        struct err *e);

/* Zero-initialised means that nothing is allowed. */
struct rules {
    struct range_set allowed, denied;
    struct buf domains; /* patterns, each followed by a NUL */
    bool has_proxy, is_strict;
    struct buf ports; /* as uint32_t; empty for all */
};

/* The bytes are untrusted, and are checked in full. */
int rules_unpack(const void *bytes, size_t length, struct rules *out, struct err *e);
bool rules_allow_name(const struct rules *rules, const char *name);
void rules_free(struct rules *rules);
