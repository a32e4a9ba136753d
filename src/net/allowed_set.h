/*
 * allowed_set.h: decides which addresses one guest can reach, and keeps its firewall in step.
 *
 *   (allowed ranges + addresses of allowed names) - denied ranges - closed ranges
 *
 * An address belongs to a name only because the host's resolver said so. It stays open past its
 * DNS lifetime, since connections and clients' caches outlive that.
 */
#pragma once

#include "net/config.h"
#include "net/lookup.h"
#include "net/rules.h"

/* At this many pairs of name and address, the half that was looked up longest ago is dropped. */
#define ALLOWED_SET_MAX_RESOLVED 4096

/* Zero-initialise it and set `firewall`; then call allowed_set_follow_host before anything else. */
struct allowed_set {
    int firewall;
    bool can_divert; /* the firewall has the rules for a proxy */
    struct rules rules;
    struct range_set closed;
    struct resolved *resolved;
    size_t resolved_count;
};

/* After a failure, the firewall may admit an address that the host has just been given. */
int allowed_set_follow_host(struct allowed_set *allowed, const struct network_config *config,
                            struct err *e);
/* Exchanges `rules` for those that were in force. A failure changes nothing. */
int allowed_set_apply_rules(struct allowed_set *allowed, struct rules *rules, struct err *e);
/* `lookup` is checked here. Even after a failure, `out` lists only what the firewall allows. */
int allowed_set_handle_lookup(struct allowed_set *allowed, const struct lookup *lookup,
                              struct lookup_reply *out, struct err *e);
void allowed_set_free(struct allowed_set *allowed);
