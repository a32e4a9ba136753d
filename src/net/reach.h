/*
 * reach.h: decides which addresses one guest can reach, and keeps its firewall in step.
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

/* Names with their addresses. At the limit, the half that was looked up longest ago goes. */
#define REACH_MAX_RESOLVED 4096

/* Zero-initialise it and set `firewall`; then call reach_survey_host before anything else. */
struct reach {
    int firewall;
    struct rules rules;
    struct range_set closed;
    struct resolved *resolved;
    size_t resolved_count;
};

/* After a failure, the firewall may admit an address that the host has just been given. */
int reach_survey_host(struct reach *reach, const struct network_config *site, struct err *e);
/* A failure changes nothing. */
int reach_set_rules(struct reach *reach, const void *packed, size_t length, struct err *e);
/* `lookup` is checked here. Whatever fails, `out` promises no more than the firewall keeps. */
int reach_judge(struct reach *reach, const struct lookup *lookup, struct verdict *out,
                struct err *e);
void reach_free(struct reach *reach);
