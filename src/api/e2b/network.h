/*
 * network.h: E2B's network settings, as a policy.
 *
 * At E2B traffic passes unless it is denied, and an allowance beats a denial. A policy of ours
 * passes only what it lists, and its denials win.
 */
#pragma once

#include "base/fields.h"
#include "net/policy.h"

/* The fields that a create's `network` and a change of network share. */
/* clang-format off */
#define E2B_EGRESS_FIELDS \
    {"allowOut", FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES, .nullable = true}, \
    {"denyOut", FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES, .nullable = true}, \
    {"dnsServers", FIELD_TEXT_LIST, .max = 16, .nullable = true}, \
    {"rules", FIELD_OBJECT, .nullable = true}, \
    {"egressProxy", FIELD_OBJECT, .nullable = true}
/* clang-format on */

/* `given` may be NULL, and its fields have been checked. `no_internet` denies every address. */
int e2b_read_policy(const json_t *given, bool no_internet, struct network_policy *out,
                    struct err *e);
/* Replaces those fields in `shown`, which is what a sandbox's detail has as its `network`. */
int e2b_show_egress(const json_t *given, json_t *shown, struct err *e);
